//! The one reading of a query string or form, so that what is verified is what is acted on.

use std::borrow::Cow;
use std::iter;

use memchr::{memchr, memchr2};

/// The decoded names and values of `application/x-www-form-urlencoded` text. They are bytes,
/// because a lossy conversion would change a message body instead of refusing it.
pub fn form_pairs(mut form: &[u8]) -> impl Iterator<Item = (Cow<'_, [u8]>, Cow<'_, [u8]>)> {
    let pairs = iter::from_fn(move || (!form.is_empty()).then(|| take_until(b'&', &mut form)));
    pairs.filter(|pair| !pair.is_empty()).map(|mut pair| {
        let name = take_until(b'=', &mut pair);
        (decode(name), decode(pair))
    })
}

fn take_until<'a>(separator: u8, rest: &mut &'a [u8]) -> &'a [u8] {
    let (taken, after) = rest.split_at(memchr(separator, rest).unwrap_or(rest.len()));
    *rest = after.get(1..).unwrap_or_default();
    taken
}

fn decode(mut encoded: &[u8]) -> Cow<'_, [u8]> {
    if memchr2(b'%', b'+', encoded).is_none() {
        return Cow::Borrowed(encoded);
    }
    let mut decoded = Vec::with_capacity(encoded.len());
    while let Some(at) = memchr2(b'%', b'+', encoded) {
        let (byte, length) = match encoded[at..] {
            [b'%', high, low, ..] if let Some(byte) = hex_byte(high, low) => (byte, 3),
            [b'+', ..] => (b' ', 1),
            _ => (b'%', 1),
        };
        decoded.extend_from_slice(&encoded[..at]);
        decoded.push(byte);
        encoded = &encoded[at + length..];
    }
    decoded.extend_from_slice(encoded);
    Cow::Owned(decoded)
}

fn hex_byte(high: u8, low: u8) -> Option<u8> {
    let digit = |digit| char::from(digit).to_digit(16);
    u8::try_from(digit(high)? << 4 | digit(low)?).ok()
}
