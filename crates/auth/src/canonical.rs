//! The canonical form of a request, which is what a client signs.

use http::HeaderMap;
use http::request::Parts;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_encode};
use ring::digest::{SHA256, digest};

use crate::form_pairs;

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');

pub(crate) fn canonical_request(head: &Parts, signed_headers: &str, body: &[u8]) -> Vec<u8> {
    let mut out = Vec::with_capacity(768);
    out.extend_from_slice(head.method.as_str().as_bytes());
    out.push(b'\n');
    write_path(&mut out, head.uri.path());
    out.push(b'\n');
    if let Some(query) = head.uri.query() {
        write_query(&mut out, query);
    }
    out.push(b'\n');
    for name in signed_headers.split(';') {
        write_header(&mut out, &head.headers, name);
    }
    out.push(b'\n');
    out.extend_from_slice(signed_headers.as_bytes());
    out.push(b'\n');
    out.extend_from_slice(&sha256_hex(body));
    out
}

pub(crate) fn sha256_hex(bytes: &[u8]) -> [u8; 64] {
    to_hex(digest(&SHA256, bytes))
}

pub(crate) fn to_hex(hash: impl AsRef<[u8]>) -> [u8; 64] {
    let mut digits = [0; 64];
    hex::encode_to_slice(hash, &mut digits).expect("SHA-256 has 32 bytes");
    digits
}

fn write_path(out: &mut Vec<u8>, path: &str) {
    let mut segments = Vec::new();
    for segment in path.split('/') {
        match segment {
            "" | "." => {}
            ".." => segments.truncate(segments.len().saturating_sub(1)),
            _ => segments.push(segment),
        }
    }
    for segment in &segments {
        out.push(b'/');
        out.extend(percent_encode(segment.as_bytes(), RESERVED).flat_map(str::bytes));
    }
    if segments.is_empty() || path.ends_with('/') {
        out.push(b'/');
    }
}

fn write_query(out: &mut Vec<u8>, query: &str) {
    let encode = |bytes: &[u8]| percent_encode(bytes, RESERVED).to_string();
    let mut pairs: Vec<_> = form_pairs(query.as_bytes())
        .filter(|(name, _)| **name != *b"X-Amz-Signature")
        .map(|(name, value)| [encode(&name), encode(&value)])
        .collect();
    pairs.sort_unstable();
    let pairs: Vec<_> = pairs.iter().map(|pair| pair.join("=")).collect();
    out.extend_from_slice(pairs.join("&").as_bytes());
}

fn write_header(out: &mut Vec<u8>, headers: &HeaderMap, name: &str) {
    out.extend_from_slice(name.as_bytes());
    out.push(b':');
    for (index, value) in headers.get_all(name).iter().enumerate() {
        if index > 0 {
            out.push(b',');
        }
        let words = value.as_bytes().split(u8::is_ascii_whitespace).filter(|it| !it.is_empty());
        for (index, word) in words.enumerate() {
            if index > 0 {
                out.push(b' ');
            }
            out.extend_from_slice(word);
        }
    }
    out.push(b'\n');
}
