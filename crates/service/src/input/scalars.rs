//! The scalar types of the API.

use std::borrow::Cow;
use std::fmt;
use std::ops::{Deref, RangeInclusive};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::de::{self, Unexpected, Visitor};
use serde::{Deserialize, Deserializer};

use crate::{Error, Result};

/// A string, copied only if the wire had escapes in it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Text<'a>(pub Cow<'a, str>);

/// A string that may be invalid Unicode, which a message has its own error for.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct RawText<'a>(pub Cow<'a, [u8]>);

/// Bytes, which every protocol sends as base64.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Blob(pub Vec<u8>);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Integer(pub i64);

impl Deref for Text<'_> {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl Integer {
    pub(crate) fn within(
        self,
        range: RangeInclusive<u32>,
        parameter: &str,
        reason: &str,
    ) -> Result<u32> {
        self.if_within(range).ok_or_else(|| Error::invalid_value(parameter, self.0, reason))
    }

    pub(crate) fn if_within(self, range: RangeInclusive<u32>) -> Option<u32> {
        u32::try_from(self.0).ok().filter(|value| range.contains(value))
    }
}

impl<'de: 'a, 'a> Deserialize<'de> for RawText<'a> {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        input.deserialize_bytes(BytesVisitor).map(Self)
    }
}

impl<'de: 'a, 'a> Deserialize<'de> for Text<'a> {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        let text = match RawText::deserialize(input)?.0 {
            Cow::Borrowed(bytes) => str::from_utf8(bytes).ok().map(Cow::Borrowed),
            Cow::Owned(bytes) => String::from_utf8(bytes).ok().map(Cow::Owned),
        };
        text.map(Self).ok_or_else(|| de::Error::custom("A string is not valid Unicode"))
    }
}

impl<'de> Deserialize<'de> for Blob {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        let bytes = BASE64_STANDARD.decode(RawText::deserialize(input)?.0);
        bytes.map(Self).map_err(|_| de::Error::custom("A binary value is not valid base64"))
    }
}

impl<'de> Deserialize<'de> for Integer {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        input.deserialize_i64(IntegerVisitor).map(Self)
    }
}

struct BytesVisitor;

impl<'de> Visitor<'de> for BytesVisitor {
    type Value = Cow<'de, [u8]>;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("String")
    }

    fn visit_borrowed_bytes<E>(self, bytes: &'de [u8]) -> Result<Self::Value, E> {
        Ok(Cow::Borrowed(bytes))
    }

    fn visit_bytes<E>(self, bytes: &[u8]) -> Result<Self::Value, E> {
        Ok(Cow::Owned(bytes.to_vec()))
    }
}

struct IntegerVisitor;

impl Visitor<'_> for IntegerVisitor {
    type Value = i64;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("Integer")
    }

    fn visit_i64<E>(self, value: i64) -> Result<i64, E> {
        Ok(value)
    }

    /// Saturating is enough, since no parameter's range comes near.
    fn visit_u64<E>(self, value: u64) -> Result<i64, E> {
        Ok(value.try_into().unwrap_or(i64::MAX))
    }

    fn visit_f64<E: de::Error>(self, value: f64) -> Result<i64, E> {
        if value.fract() != 0.0 {
            return Err(E::invalid_type(Unexpected::Float(value), &self));
        }
        Ok(value as i64)
    }
}
