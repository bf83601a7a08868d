//! Signing in and out.

use bytes::Bytes;
use ferryq_service::{Error, ErrorKind, SIGN_IN_SECONDS};
use http::{Method, Response};
use maud::html;

use crate::browser::{LONGEST_TICKET, redirect, with_ticket};
use crate::form::{Form, invalid};
use crate::view::fields::{Field, Kind};
use crate::view::layout::{Page, failure};
use crate::{ROOT, Visit};

pub(crate) const IN: &str = "/console/sign-in";
pub(crate) const OUT: &str = "/console/sign-out";

const KEY: Field = Kind::Text.field("key", "Access key id", "");
const SECRET: Field = Kind::Secret.field("secret", "Secret access key", "");
const TOKEN: Field =
    Kind::Secret.field("token", "Session token", "Only for a role's temporary key.");

/// Shown in place of any other page, to which it then leads.
pub(crate) fn ask(visit: &Visit<'_>) -> Response<Bytes> {
    let is_post = visit.head.method == Method::POST;
    let wanted =
        visit.head.uri.path_and_query().filter(|_| !is_post).map_or(ROOT, |it| it.as_str());
    let page = page(visit, &Form::from_iter([("next", wanted)]));
    let ended = ErrorKind::AccessDenied.with("You are no longer signed in, so nothing was done.");
    (if is_post { page.failed(&ended) } else { page }).into_response(None)
}

pub(crate) async fn submit(visit: &Visit<'_>, form: &Form) -> Response<Bytes> {
    let [key, secret] = [KEY, SECRET].map(|field| form.get(field.name).trim());
    let ticket = visit.service.sign_in(key, secret, form.given(TOKEN.name), visit.origin).await;
    let refuse = |error: Error| page(visit, form).failed(&error).into_response(None);
    match ticket {
        Ok(ticket) if ticket.len() > LONGEST_TICKET => {
            refuse(invalid("That session token is too long for a cookie. Use a shorter policy."))
        }
        Ok(ticket) => {
            let is_own = |it: &&str| {
                it.bytes().all(|byte| byte.is_ascii_graphic())
                    && crate::serves(it.split('?').next().unwrap_or_default())
            };
            let next = form.given("next").filter(is_own).unwrap_or(ROOT);
            with_ticket(redirect(next), &ticket, SIGN_IN_SECONDS, visit.origin.is_secure)
        }
        Err(error) if error.kind == ErrorKind::ServiceUnavailable => refuse(error),
        Err(_) => refuse(
            ErrorKind::AccessDenied
                .with("That key is unknown, inactive or expired, or the secret is not its own."),
        ),
    }
}

/// The browser forgets its ticket even if the cluster cannot end it.
pub(crate) async fn out(visit: &Visit<'_>) -> Response<Bytes> {
    let mut response = redirect(ROOT);
    if let Some(visitor) = &visit.visitor
        && let Err(error) = visit.service.sign_out(visitor).await
    {
        response = failure(&error).into_response(None);
    }
    with_ticket(response, "", 0, visit.origin.is_secure)
}

fn page(visit: &Visit<'_>, form: &Form) -> Page {
    let is_exposed = !visit.origin.is_secure && !visit.origin.ip.is_loopback();
    let content = html! {
        form.card.narrow.sign-in method="post" action=(IN) {
            @if is_exposed {
                p.notice.warn { "This connection is not encrypted, so the network can read your secret. Give the node a certificate, or use an SSH tunnel." }
            }
            input type="hidden" name="next" value=(form.get("next"));
            @for field in [KEY, SECRET, TOKEN] { (field.show(form)) }
            button.primary { "Sign in" }
        }
    };
    Page::new("Sign in", content)
}
