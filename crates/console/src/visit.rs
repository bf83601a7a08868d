//! One request to the console, and the actions that its page calls.

use bytes::Bytes;
use ferryq_service::{Action, Error, Origin, Output, Result, Service, Visitor};
use http::request::Parts;
use http::{Method, Response};
use serde_json::Value;

use crate::form::{Form, invalid};
use crate::pages::sign_in;
use crate::view::layout::{self, Page};
use crate::{assets, browser, routes};

pub struct Visit<'a> {
    pub(crate) service: &'a Service,
    pub(crate) head: &'a Parts,
    pub(crate) origin: Origin,
    pub(crate) visitor: Option<Visitor>,
}

/// What a page has to work with.
pub(crate) struct Request<'a> {
    service: &'a Service,
    visitor: &'a Visitor,
    pub(crate) query: Form,
    /// Empty unless it was posted, so that no link can fill in a form.
    pub(crate) form: Form,
    pub(crate) is_post: bool,
}

pub(crate) enum Answer {
    Page(Page),
    Redirect(String),
}

impl<'a> Visit<'a> {
    /// Goes by the headers alone. `admit_without_key` is asked on a cluster that requires no key.
    pub async fn open(
        service: &'a Service,
        head: &'a Parts,
        origin: Origin,
        public_url: Option<&str>,
        admit_without_key: impl FnOnce() -> Result<()>,
    ) -> Result<Self> {
        match head.method {
            Method::GET | Method::HEAD => {}
            Method::POST => browser::check_own_form(&head.headers, public_url)?,
            _ => return Err(invalid("The console takes only GET and POST.")),
        }
        // The page that says why nothing else works needs them too.
        let visitor = match assets::at(head.uri.path()) {
            Some(_) => None,
            None => {
                service.visitor(browser::ticket(&head.headers), origin, admit_without_key).await?
            }
        };
        Ok(Self { service, head, origin, visitor })
    }

    pub fn is_admitted(&self) -> bool {
        self.visitor.is_some()
    }

    pub async fn answer(&self, body: &[u8]) -> Response<Bytes> {
        let response = self.respond(body).await;
        let failure = |error| layout::failure(&error).into_response(self.visitor.as_ref());
        browser::guarded(response.unwrap_or_else(failure))
    }

    async fn respond(&self, body: &[u8]) -> Result<Response<Bytes>> {
        let (uri, is_post) = (&self.head.uri, self.head.method == Method::POST);
        if let Some(asset) = assets::at(uri.path()) {
            return Ok(asset);
        }
        let form = Form::parse(if is_post { body } else { &[] })?;
        let visitor = match (uri.path(), &self.visitor) {
            (sign_in::OUT, _) if is_post => return Ok(sign_in::out(self).await),
            (sign_in::IN, _) if is_post => return Ok(sign_in::submit(self, &form).await),
            (_, None) => return Ok(sign_in::ask(self)),
            (_, Some(visitor)) => visitor,
        };
        let query = Form::parse(uri.query().unwrap_or_default().as_bytes())?;
        let request = Request { service: self.service, visitor, query, form, is_post };
        Ok(match routes::answer(&request, uri.path()).await? {
            Answer::Page(page) => page.into_response(Some(visitor)),
            Answer::Redirect(location) => browser::redirect(&location),
        })
    }
}

impl Request<'_> {
    /// Calls an action as a client would, with its input in the JSON protocol.
    pub(crate) async fn call(&self, action: &str, input: Value) -> Result<Output> {
        let input = input.to_string();
        let action = Action::read(action, &mut serde_json::Deserializer::from_str(&input));
        let action = action.map_err(|error| invalid(error.to_string()))?;
        let action = action.expect("a page calls only actions that exist");
        self.service.call(self.service.caller_for(self.visitor).await?, action).await
    }

    pub(crate) fn arn_of(&self, queue: &str) -> String {
        self.service.arn_of(&self.visitor.account_id, queue)
    }

    pub(crate) fn topic_arn(&self, name: &str) -> String {
        self.service.topic_arn(&self.visitor.account_id, name)
    }

    /// For a page that is one form: a POST does `work`, which says where to go next. If that fails,
    /// the form is shown again with the error.
    pub(crate) async fn form_page(
        &self,
        work: impl Future<Output = Result<String>>,
        page: impl FnOnce() -> Page,
    ) -> Result<Answer> {
        if !self.is_post {
            return Ok(Answer::Page(page()));
        }
        Ok(work.await.map_or_else(|error| Answer::Page(page().failed(&error)), Answer::Redirect))
    }
}

/// Calls an action, and takes the one kind of output that it has.
macro_rules! ask {
    ($request:expr, $kind:ident, $action:literal, $input:tt) => {
        match $request.call($action, serde_json::json!($input)).await {
            Ok(ferryq_service::Output::$kind(output)) => Ok(output),
            Ok(other) => Err($crate::visit::unexpected(&other)),
            Err(error) => Err(error),
        }
    };
}
pub(crate) use ask;

pub(crate) fn unexpected(output: &Output) -> Error {
    let kind = std::mem::discriminant(output);
    ferryq_service::ErrorKind::InternalFailure.with(format!("An action answered with {kind:?}."))
}
