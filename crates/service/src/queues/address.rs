//! Queue names, URLs and ARNs. Only the account and name count, since clients keep URLs from other
//! nodes and proxies, and ARNs from other regions.

use crate::input::is_identifier;
use crate::output::QueuePath;
use crate::{Error, ErrorKind, Result};

pub(crate) const FIFO_SUFFIX: &str = ".fifo";

impl QueuePath {
    pub(crate) fn new(account_id: &str, name: &str) -> Self {
        Self(format!("/{account_id}/{name}"))
    }

    /// Whether a request to this path is addressed to a queue.
    pub fn matches(path: &str) -> bool {
        matches!(parse(path), Ok((Some(account_id), _)) if is_account_id(account_id))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Arn<'a> {
    pub(crate) account_id: &'a str,
    pub(crate) name: &'a str,
}

impl<'a> Arn<'a> {
    pub(crate) fn parse(text: &'a str) -> Option<Self> {
        let parts: Vec<_> = text.splitn(6, ':').collect();
        let ["arn", partition, "sqs", region, account_id, name] = parts[..] else { return None };
        let is_valid = is_identifier(partition) && is_identifier(region);
        (is_valid && is_account_id(account_id) && is_queue_name(name))
            .then_some(Self { account_id, name })
    }
}

pub(crate) fn is_queue_name(text: &str) -> bool {
    text.len() <= 80 && is_identifier(text.strip_suffix(FIFO_SUFFIX).unwrap_or(text))
}

pub(crate) fn queue_arn(region: &str, account_id: &str, name: &str) -> String {
    format!("arn:aws:sqs:{region}:{account_id}:{name}")
}

pub fn is_account_id(text: &str) -> bool {
    text.len() == 12 && text.bytes().all(|byte| byte.is_ascii_digit())
}

/// The account and name in a URL or path. A bare name has no account.
pub(super) fn parse(url: &str) -> Result<(Option<&str>, &str)> {
    let path = match url.split_once('/') {
        Some(("", path)) => path,
        Some((scheme, rest)) if scheme.ends_with(':') && rest.starts_with('/') => {
            rest[1..].split_once('/').map_or("", |(_host, path)| path)
        }
        None if is_queue_name(url) => return Ok((None, url)),
        _ => {
            let message = format!("The address {url} is not valid for this endpoint.");
            return Err(ErrorKind::InvalidAddress.with(message));
        }
    };
    let mut segments = path.rsplit('/').filter(|segment| !segment.is_empty());
    match (segments.next(), segments.next()) {
        (Some(name), Some(account_id)) => Ok((Some(account_id), name)),
        _ => Err(Error::no_such_queue()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_last_two_segments_count() {
        for url in ["http://a:1/12/q", "https://sqs.example/prefix/12/q/", "/12/q"] {
            assert_eq!(parse(url), Ok((Some("12"), "q")), "{url}");
        }
        assert_eq!(parse("q.fifo"), Ok((None, "q.fifo")));
    }

    #[test]
    fn a_url_without_a_queue_differs_from_what_is_no_url() {
        for url in ["http://host", "http://host/", "http://host/q"] {
            assert_eq!(parse(url), Err(Error::no_such_queue()), "{url}");
        }
        for text in ["", "a b", "12/q", "arn:aws:sqs:us-east-1:12:q"] {
            assert_eq!(parse(text).unwrap_err().kind, ErrorKind::InvalidAddress, "{text}");
        }
    }
}
