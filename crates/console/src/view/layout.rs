//! What surrounds every page, and how a page says that something went well or badly.

use bytes::Bytes;
use ferryq_service::{Error, ErrorKind, Visitor};
use http::header::CONTENT_TYPE;
use http::{Response, StatusCode};
use maud::{DOCTYPE, Markup, html};

use super::words::{counted, name_in};
use crate::ROOT;
use crate::browser::with_header;
use crate::form::Form;
use crate::pages::sign_in;
use crate::routes::queue_path;

const QUEUE_TABS: [(&str, &str); 7] = [
    ("", "Overview"),
    ("messages", "Messages"),
    ("send", "Send"),
    ("redrive", "Redrive"),
    ("settings", "Settings"),
    ("tags", "Tags"),
    ("policy", "Policy"),
];

const SECTIONS: [(Section, &str, &str); 3] = [
    (Section::Queues, ROOT, "Queues"),
    (Section::Topics, "/console/topics", "Topics"),
    (Section::Cluster, "/console/cluster", "Cluster"),
];

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Section {
    Queues,
    Topics,
    Cluster,
}

pub(crate) struct Page {
    title: String,
    section: Section,
    heading: Markup,
    notice: Markup,
    content: Markup,
    status: StatusCode,
}

impl Page {
    pub(crate) fn new(title: &str, content: Markup) -> Self {
        let (heading, notice) =
            (html! { header.heading { h1.name { (title) } } }, Markup::default());
        let (title, status) = (title.to_owned(), StatusCode::OK);
        Self { title, section: Section::Queues, heading, notice, content, status }
    }

    pub(crate) fn within(self, section: Section) -> Self {
        Self { section, ..self }
    }

    /// `tab` is as for [`queue_path`].
    pub(crate) fn of_queue(name: &str, tab: &str, content: Markup) -> Self {
        let heading = html! {
            header.heading {
                h1.name { (name) }
                .actions {
                    a.button href=(queue_path(name, "purge")) { "Purge…" }
                    a.button href=(queue_path(name, "delete")) { "Delete…" }
                }
            }
            nav.tabs aria-label="Queue" {
                @for (page, label) in QUEUE_TABS {
                    a href=(queue_path(name, page)) aria-current=[(page == tab).then_some("page")] { (label) }
                }
            }
        };
        Self { heading, ..Self::new(name, content) }
    }

    pub(crate) fn with_action(self, action: Markup) -> Self {
        Self {
            heading: html! { header.heading { h1 { (self.title) } .actions { (action) } } },
            ..self
        }
    }

    /// Says what the form before it did. A link can choose among these texts, but not add its own.
    pub(crate) fn noting(self, query: &Form) -> Self {
        let messages = counted(query.get("count").parse().unwrap_or_default(), "message");
        let text = match query.get("done") {
            "created" => "The queue was created.".into(),
            "saved" => "Saved.".into(),
            "sent" => "The message was sent.".into(),
            "purged" => "The queue was purged.".into(),
            "deleted" => "The queue was deleted.".into(),
            "discarded" => format!("Deleted {messages}."),
            "redriven" => format!("Redrove {messages}."),
            _ => return self,
        };
        Self { notice: html! { p.notice.good role="status" { (text) } }, ..self }
    }

    pub(crate) fn failed(self, error: &Error) -> Self {
        Self { notice: trouble(error), status: meaning(error).0, ..self }
    }

    pub(crate) fn into_response(self, visitor: Option<&Visitor>) -> Response<Bytes> {
        let document = html! {
            (DOCTYPE)
            html lang="en" {
                head {
                    meta charset="utf-8";
                    meta name="viewport" content="width=device-width, initial-scale=1";
                    title { (self.title) " · ferryq" }
                    link rel="icon" href="/console/icon.svg";
                    link rel="stylesheet" href="/console/console.css";
                    script src="/console/console.js" defer {}
                }
                body {
                    a.skip href="#main" { "Skip to the content" }
                    header.bar {
                        a.brand href=(ROOT) { img src="/console/icon.svg" alt=""; span { "ferryq" } }
                        @if let Some(visitor) = visitor {
                            nav aria-label="Main" {
                                @for (section, path, label) in SECTIONS {
                                    a href=(path) aria-current=[(section == self.section).then_some("true")] { (label) }
                                }
                            }
                            @if visitor.has_signed_in() {
                                form method="post" action=(sign_in::OUT) {
                                    span.who title=(visitor.arn) { (name_in(&visitor.arn)) }
                                    button { "Sign out" }
                                }
                            }
                        }
                    }
                    main #main {
                        p #stale .notice.warn role="status" hidden { "This page cannot be refreshed right now, so its figures are old." }
                        (self.heading) (self.notice) (self.content)
                    }
                }
            }
        };
        let mut response = Response::new(document.into_string().into());
        *response.status_mut() = self.status;
        with_header(response, CONTENT_TYPE, "text/html; charset=utf-8")
    }
}

pub(crate) fn failure(error: &Error) -> Page {
    let (_, title, _) = meaning(error);
    Page::new(title, html! { p { a.button href=(ROOT) { "Go to the queues" } } }).failed(error)
}

pub(crate) fn trouble(error: &Error) -> Markup {
    let (.., advice) = meaning(error);
    html! { p.notice.bad role="alert" { (error.message) @if !advice.is_empty() { small { (advice) } } } }
}

pub(crate) fn empty(title: &str, advice: Markup) -> Markup {
    html! { .empty.card { h2 { (title) } p { (advice) } } }
}

/// Figures side by side, each under its name.
pub(crate) fn tiles(tiles: &[(&str, String)]) -> Markup {
    html! { dl.tiles { @for (name, value) in tiles { .card { dt { (name) } dd { (value) } } } } }
}

/// The status, a title, and what to do about it.
fn meaning(error: &Error) -> (StatusCode, &'static str, &'static str) {
    match error.kind {
        ErrorKind::AccessDenied | ErrorKind::Sns("AuthorizationError")
            if error.message.starts_with("User:") =>
        {
            (
                StatusCode::FORBIDDEN,
                "Not allowed",
                "Ask an administrator for that permission, or sign in with another key.",
            )
        }
        ErrorKind::AccessDenied | ErrorKind::SignatureDoesNotMatch => {
            (StatusCode::FORBIDDEN, "Not allowed", "")
        }
        ErrorKind::QueueDoesNotExist | ErrorKind::InvalidAddress => {
            (StatusCode::NOT_FOUND, "No such queue", "It may have been deleted.")
        }
        ErrorKind::ResourceNotFound | ErrorKind::Sns("NotFound") => {
            (StatusCode::NOT_FOUND, "Not found", "")
        }
        ErrorKind::ServiceUnavailable => (
            StatusCode::SERVICE_UNAVAILABLE,
            "Unavailable",
            "The Cluster page shows which nodes are down. A change may or may not have been made.",
        ),
        ErrorKind::InternalFailure => {
            (StatusCode::INTERNAL_SERVER_ERROR, "Something went wrong", "See this node's log.")
        }
        _ => (StatusCode::BAD_REQUEST, "That did not work", ""),
    }
}
