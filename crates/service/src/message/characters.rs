//! The characters that a message may hold, which are those of XML 1.0.

use memchr::memmem;

use crate::{ErrorKind, Result};

const CONTROL: u8 = 0x01;
const BEYOND_ASCII: u8 = 0x80;

/// The first code point that is not allowed, or the first byte that is not UTF-8.
pub fn forbidden_character(text: &[u8]) -> Option<u32> {
    if is_allowed(text) { None } else { find_forbidden(text) }
}

/// `place` says where the text is, for the error.
pub(crate) fn check(text: &[u8], kind: ErrorKind, place: &str) -> Result<()> {
    let Some(character) = forbidden_character(text) else { return Ok(()) };
    Err(kind.with(format!(
        "Invalid binary character '#x{character:X}' was found in {place}, the set of allowed \
         characters is #x9 | #xA | #xD | #x20 to #xD7FF | #xE000 to #xFFFD | #x10000 to #x10FFFF"
    )))
}

fn is_allowed(text: &[u8]) -> bool {
    // No branch and no early exit, so that the compiler turns it into vector instructions.
    let seen = text.iter().fold(0, |seen, &byte| {
        let is_control = (byte < b' ') & (byte != b'\t') & (byte != b'\n') & (byte != b'\r');
        seen | (u8::from(is_control) * CONTROL) | (byte & BEYOND_ASCII)
    });
    match seen {
        0 => true,
        // Valid UTF-8 has no surrogates, which leaves U+FFFE and U+FFFF.
        BEYOND_ASCII => {
            simdutf8::basic::from_utf8(text).is_ok()
                && memmem::find_iter(text, b"\xEF\xBF").all(|at| text[at + 2] < 0xBE)
        }
        _ => false,
    }
}

fn find_forbidden(text: &[u8]) -> Option<u32> {
    let valid = text.utf8_chunks().next()?.valid();
    let is_allowed = |c| matches!(c, '\t' | '\n' | '\r' | ' '..='\u{FFFD}' | '\u{10000}'..);
    if let Some(character) = valid.chars().find(|&character| !is_allowed(character)) {
        return Some(character.into());
    }
    match text[valid.len()..] {
        // How a lone surrogate escape comes out of JSON.
        [0xED, high @ 0xA0..=0xBF, low @ 0x80..=0xBF, ..] => {
            Some(0xD000 | u32::from(high & 0x3F) << 6 | u32::from(low & 0x3F))
        }
        [byte, ..] => Some(byte.into()),
        [] => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_fast_scan_allows_exactly_the_characters_of_xml() {
        for character in '\0'..=char::MAX {
            let code = u32::from(character);
            let allowed = matches!(code, 9 | 10 | 13 | 0x20..=0xFFFD | 0x10000..);
            assert_eq!(
                is_allowed(character.encode_utf8(&mut [0; 4]).as_bytes()),
                allowed,
                "{code:X}"
            );
        }
    }

    #[test]
    fn the_first_fault_is_named_wherever_it_is() {
        let faults: [(&[u8], u32); 6] = [
            (b"\x00", 0),
            (b"\x1f\x00", 0x1F),
            ("\u{FFFF}".as_bytes(), 0xFFFF),
            (b"\xED\xA0\x80", 0xD800),
            (b"\xFF", 0xFF),
            (b"\xEF\xBF", 0xEF),
        ];
        for (fault, code) in faults {
            for (filler, count) in [("a", 0), ("a", 63), ("a", 1000), ("\u{FFFD}", 21)] {
                let filler = filler.repeat(count);
                assert_eq!(forbidden_character(filler.as_bytes()), None);
                for after in ["", &filler] {
                    let text = [filler.as_bytes(), fault, after.as_bytes()].concat();
                    assert_eq!(forbidden_character(&text), Some(code));
                }
            }
        }
    }
}
