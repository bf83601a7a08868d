//! Escapes text for JSON and XML. Every message body passes through here, so it works on eight
//! bytes at a time.

use ferryq_service::forbidden_character;

const ONES: u64 = u64::from_ne_bytes([0x01; 8]);
const HIGH_BITS: u64 = u64::from_ne_bytes([0x80; 8]);
const HEX_DIGITS: &[u8; 16] = b"0123456789abcdef";

pub(super) fn json(out: &mut Vec<u8>, text: &[u8]) {
    escape(out, text, *b"\"\\", |out, byte| match byte {
        b'"' | b'\\' => out.extend_from_slice(&[b'\\', byte]),
        b'\n' => out.extend_from_slice(b"\\n"),
        b'\r' => out.extend_from_slice(b"\\r"),
        b'\t' => out.extend_from_slice(b"\\t"),
        _ => {
            out.extend_from_slice(b"\\u00");
            out.extend([byte >> 4, byte & 0xF].map(|digit| HEX_DIGITS[usize::from(digit)]));
        }
    });
}

/// Characters that XML cannot carry are replaced. No message holds one, but errors echo input.
pub(super) fn xml(out: &mut Vec<u8>, text: &[u8]) {
    if forbidden_character(text).is_some() {
        let is_forbidden =
            |c: char| forbidden_character(c.encode_utf8(&mut [0; 4]).as_bytes()).is_some();
        return xml(
            out,
            String::from_utf8_lossy(text).replace(is_forbidden, "\u{FFFD}").as_bytes(),
        );
    }
    escape(out, text, *b"\"&<>", |out, byte| match byte {
        b'"' => out.extend_from_slice(b"&quot;"),
        b'&' => out.extend_from_slice(b"&amp;"),
        b'<' => out.extend_from_slice(b"&lt;"),
        b'>' => out.extend_from_slice(b"&gt;"),
        // A parser would read a bare one as a line feed, and the digest would not match.
        b'\r' => out.extend_from_slice(b"&#xD;"),
        _ => out.push(byte),
    });
}

/// Copies `text`, passing control characters and the `special` bytes to `replace`.
#[inline(always)]
fn escape<const N: usize>(
    out: &mut Vec<u8>,
    mut text: &[u8],
    special: [u8; N],
    replace: impl Fn(&mut Vec<u8>, u8),
) {
    while let Some((word, rest)) = text.split_first_chunk::<8>() {
        // Copying the whole word and cutting it back is cheaper than a copy of variable length.
        out.extend_from_slice(word);
        match mark_special(u64::from_le_bytes(*word), special) {
            0 => text = rest,
            marks => {
                let plain = marks.trailing_zeros() as usize / 8;
                out.truncate(out.len() - 8 + plain);
                replace(out, word[plain]);
                text = &text[plain + 1..];
            }
        }
    }
    for &byte in text {
        if byte < b' ' || special.contains(&byte) { replace(out, byte) } else { out.push(byte) }
    }
}

/// Sets the high bit of the first special byte, and of no byte before it. Subtracting `limit`
/// sets a high bit that was clear just when the byte is below `limit`.
#[inline(always)]
fn mark_special<const N: usize>(word: u64, special: [u8; N]) -> u64 {
    let below = |word: u64, limit: u8| word.wrapping_sub(ONES * u64::from(limit)) & !word;
    let equal = special.map(|byte| below(word ^ (ONES * u64::from(byte)), 1));
    equal.into_iter().fold(below(word, b' '), |marks, more| marks | more) & HIGH_BITS
}

#[cfg(test)]
mod tests {
    use rand::rngs::StdRng;
    use rand::seq::IndexedRandom;
    use rand::{RngExt, SeedableRng};

    use super::*;

    fn escaped(escape: fn(&mut Vec<u8>, &[u8]), text: &str) -> String {
        let mut out = Vec::new();
        escape(&mut out, text.as_bytes());
        String::from_utf8(out).unwrap()
    }

    /// Special characters, and their neighbours in value, at every place in a word.
    fn random_texts() -> impl Iterator<Item = String> {
        let alphabet: Vec<_> =
            "aaaaaaaa\"\\&<>\r\n\t\0\x1f !#'=?[]\x7f¢\u{FFFF}😀".chars().collect();
        let mut random = StdRng::seed_from_u64(1);
        (0..10_000).map(move |_| {
            (0..random.random_range(0..40))
                .map(|_| *alphabet.choose(&mut random).unwrap())
                .collect()
        })
    }

    #[test]
    fn json_is_escaped_as_serde_json_does_it() {
        for text in random_texts() {
            assert_eq!(
                format!("\"{}\"", escaped(json, &text)),
                serde_json::to_string(&text).unwrap()
            );
        }
    }

    #[test]
    fn xml_is_escaped_once_and_loses_only_what_it_cannot_carry() {
        let entities =
            [('&', "&amp;"), ('<', "&lt;"), ('>', "&gt;"), ('"', "&quot;"), ('\r', "&#xD;")];
        for text in random_texts() {
            let carried = text.replace(['\0', '\x1f', '\u{FFFF}'], "\u{FFFD}");
            let expected =
                entities.iter().fold(carried, |text, (c, entity)| text.replace(*c, entity));
            assert_eq!(escaped(xml, &text), expected);
        }
    }
}
