//! Decodes a request of either protocol into an action.

mod json;
mod parameter_tree;
mod query;
#[cfg(test)]
mod tests;

use ferryq_service::Action;
use http::request::Parts;
use http::{HeaderMap, HeaderName, Method};

use crate::response::Failure;

/// Only the JSON protocol has it.
pub(crate) const TARGET: HeaderName = HeaderName::from_static("x-amz-target");

/// What an action borrows its parameters from.
pub(crate) enum Encoded<'a> {
    Json { head: &'a Parts, body: &'a [u8] },
    Query(query::Parameters<'a>),
}

impl<'a> Encoded<'a> {
    pub(crate) fn of(head: &'a Parts, body: &'a [u8]) -> Result<Self, Failure> {
        match (&head.method, head.headers.contains_key(TARGET)) {
            (&Method::POST, true) => Ok(Self::Json { head, body }),
            (&Method::POST | &Method::GET, false) => {
                Ok(Self::Query(query::Parameters::of(&head.uri, body)?))
            }
            _ => Err(Failure::NoOperation),
        }
    }

    pub(crate) fn decode(&self) -> Result<Action<'_>, Failure> {
        match self {
            Self::Json { head, body } => json::decode(&head.headers, body),
            Self::Query(parameters) => parameters.decode(),
        }
    }
}

pub(crate) fn header_text(headers: &HeaderMap, name: HeaderName) -> Option<&str> {
    headers.get(name)?.to_str().ok()
}

/// Whether a header names this media type, with or without parameters such as `charset`.
pub(crate) fn has_media_type(headers: &HeaderMap, name: HeaderName, media_type: &str) -> bool {
    let first = header_text(headers, name).and_then(|value| value.split([';', ',']).next());
    first.is_some_and(|first| first.trim_ascii().eq_ignore_ascii_case(media_type))
}
