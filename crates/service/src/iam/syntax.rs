//! The names, ids and documents of IAM.

use std::ops::RangeInclusive;

use ferryq_policy::{Kind, Policy};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use rand::distr::{Alphanumeric, SampleString};
use rand::seq::IndexedRandom;

use crate::error::{over_quota, validation};
use crate::{ErrorKind, Result};

/// Room for indentation, checked before parsing.
const MAX_POLICY_BYTES_AS_SENT: usize = 128 << 10;

pub(crate) fn check_name<'a>(
    parameter: &str,
    name: &'a str,
    lengths: RangeInclusive<usize>,
) -> Result<&'a str> {
    let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"+=,.@_-".contains(&byte);
    if lengths.contains(&name.len()) && name.bytes().all(is_allowed) {
        return Ok(name);
    }
    let (least, most) = lengths.into_inner();
    Err(validation(format!("{parameter} must have {least} to {most} letters, digits or +=,.@_-")))
}

pub(super) fn check_path(path: &str) -> Result<&str> {
    let is_printable = path.len() <= 512 && path.bytes().all(|byte| byte.is_ascii_graphic());
    (is_printable && path.starts_with('/') && path.ends_with('/')).then_some(path).ok_or_else(
        || {
            validation(
                "Path must begin and end with /, and have at most 512 printable ASCII characters.",
            )
        },
    )
}

/// As IAM counts it.
pub(super) fn policy_size(text: &str) -> usize {
    text.bytes().filter(|byte| !byte.is_ascii_whitespace()).count()
}

pub(crate) fn check_policy(text: &str, kind: Kind, max_size: usize) -> Result<()> {
    if text.len() > MAX_POLICY_BYTES_AS_SENT.min(8 * max_size) || policy_size(text) > max_size {
        return Err(over_quota("PolicySize", max_size));
    }
    Policy::validate(text, kind).map_err(|why| ErrorKind::MalformedPolicyDocument.with(why))
}

/// IAM answers with its documents percent-encoded.
pub(super) fn encoded(document: &str) -> String {
    utf8_percent_encode(document, NON_ALPHANUMERIC).to_string()
}

pub(crate) fn new_id(prefix: &str, letters: usize) -> String {
    let letter = |_| b"ABCDEFGHIJKLMNOPQRSTUVWXYZ234567".choose(&mut rand::rng()).copied();
    prefix.chars().chain((0..letters).filter_map(letter).map(char::from)).collect()
}

/// Letters and digits alone, so that it can stand in a broker's URL.
pub(crate) fn new_secret() -> String {
    Alphanumeric.sample_string(&mut rand::rng(), 40)
}
