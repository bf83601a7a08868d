//! Reads a request's signature, and checks it.

use std::borrow::Cow;
use std::time::SystemTime;

use http::HeaderMap;
use http::header::AUTHORIZATION;
use http::request::Parts;
use http::{HeaderName, HeaderValue};
use jiff::Timestamp;
use jiff::fmt::rfc2822::DateTimeParser;
use ring::hmac;

use crate::Refusal::{self, Incomplete};
use crate::canonical::{canonical_request, sha256_hex};
use crate::form_pairs;
use crate::signing_key::signing_key;

pub(crate) const ALGORITHM: &str = "AWS4-HMAC-SHA256";
const WRONG_ALGORITHM: Refusal = Incomplete("the algorithm must be AWS4-HMAC-SHA256");
const SKEW_SECONDS: i64 = 15 * 60;
const LONGEST_EXPIRY_SECONDS: i64 = 7 * 24 * 60 * 60;
const DATE: HeaderName = HeaderName::from_static("x-amz-date");
const SESSION_TOKEN: HeaderName = HeaderName::from_static("x-amz-security-token");
const TARGET: HeaderName = HeaderName::from_static("x-amz-target");

/// What a request claims about who sent it. Nothing in it is true until [`Self::verify`] passes.
#[derive(Debug)]
pub struct Signature<'a> {
    head: &'a Parts,
    /// `key id/date/region/service/aws4_request`.
    credential: Cow<'a, str>,
    key_id_length: usize,
    signed_headers: Cow<'a, str>,
    signature: Cow<'a, str>,
    date: Cow<'a, str>,
    /// Seconds, in a presigned URL.
    expires: Option<Cow<'a, str>>,
    session_token: Option<Cow<'a, str>>,
}

#[derive(Default)]
struct Fields<'a> {
    credential: Option<Cow<'a, str>>,
    signed_headers: Option<Cow<'a, str>>,
    signature: Option<Cow<'a, str>>,
    date: Option<Cow<'a, str>>,
    expires: Option<Cow<'a, str>>,
    session_token: Option<Cow<'a, str>>,
}

impl<'a> Signature<'a> {
    /// `None` if the request is not signed.
    pub fn parse(head: &'a Parts) -> Result<Option<Self>, Refusal> {
        let fields = match head.headers.get(AUTHORIZATION) {
            Some(authorization) => Some(Fields::of_header(authorization, &head.headers)?),
            None => Fields::of_query(head.uri.query().unwrap_or_default())?,
        };
        let Some(fields) = fields else { return Ok(None) };
        let credential = fields.credential.ok_or(Incomplete("it has no Credential"))?;
        let mut parts = credential.rsplitn(5, '/');
        let (Some("aws4_request"), Some(key_id)) = (parts.next(), parts.nth(3)) else {
            return Err(Incomplete("Credential must be key/date/region/service/aws4_request"));
        };
        let in_header = head.headers.get(SESSION_TOKEN).and_then(|token| token.to_str().ok());
        Ok(Some(Self {
            head,
            key_id_length: key_id.len(),
            credential,
            signed_headers: fields.signed_headers.ok_or(Incomplete("it has no SignedHeaders"))?,
            signature: fields.signature.ok_or(Incomplete("it has no Signature"))?,
            date: fields.date.ok_or(Incomplete("it has no X-Amz-Date"))?,
            expires: fields.expires,
            session_token: in_header.map(Cow::Borrowed).or(fields.session_token),
        }))
    }

    pub fn key_id(&self) -> &str {
        &self.credential[..self.key_id_length]
    }

    /// What temporary credentials come with.
    pub fn session_token(&self) -> Option<&str> {
        self.session_token.as_deref()
    }

    /// The service that the request was signed for, such as `sqs`.
    pub fn service(&self) -> &str {
        self.credential.rsplit('/').nth(1).unwrap_or_default()
    }

    pub fn verify(&self, secret: &str, body: &[u8], now: SystemTime) -> Result<(), Refusal> {
        self.check_signed_headers()?;
        self.check_time(Timestamp::try_from(now).unwrap_or_default().as_second())?;

        let mut claimed = [0; 32];
        hex::decode_to_slice(&*self.signature, &mut claimed).map_err(|_| Refusal::Mismatch)?;
        let request = sha256_hex(&canonical_request(self.head, &self.signed_headers, body));
        let lines = [ALGORITHM.as_bytes(), self.date.as_bytes(), self.scope().as_bytes(), &request];
        let key = signing_key(secret, self.scope());
        hmac::verify(&key, &lines.join(&b'\n'), &claimed).map_err(|_| Refusal::Mismatch)
    }

    fn scope(&self) -> &str {
        &self.credential[self.key_id_length + 1..]
    }

    fn check_signed_headers(&self) -> Result<(), Refusal> {
        let names = || self.signed_headers.split(';');
        // A name that could repeat would have a long value hashed any number of times.
        if self.signed_headers.bytes().any(|byte| byte.is_ascii_uppercase())
            || !names().is_sorted_by(|before, after| before < after)
        {
            return Err(Incomplete("SignedHeaders must be sorted, distinct and in lower case"));
        }
        if !names().any(|name| name == "host") {
            return Err(Incomplete("Host must be a signed header"));
        }
        // Otherwise whoever holds one signed request could turn it into another action.
        if self.head.headers.contains_key(TARGET) && !names().any(|name| name == "x-amz-target") {
            return Err(Incomplete("X-Amz-Target must be a signed header"));
        }
        Ok(())
    }

    fn check_time(&self, now: i64) -> Result<(), Refusal> {
        let (day, signed_at) = parse_date(&self.date)
            .ok_or(Incomplete("X-Amz-Date must have the form 20260131T235959Z"))?;
        if self.scope().split('/').next() != Some(day) {
            return Err(Refusal::WrongScopeDate);
        }
        let lifetime = match self.expires.as_deref().map(str::parse) {
            None => SKEW_SECONDS,
            Some(Ok(seconds @ 0..=LONGEST_EXPIRY_SECONDS)) => seconds,
            Some(_) => return Err(Incomplete("X-Amz-Expires must be at most 604800 seconds")),
        };
        if signed_at < now - lifetime {
            return Err(Refusal::Expired {
                signed: format_date(signed_at),
                limit: format_date(now - lifetime),
                now: format_date(now),
                allowance: match lifetime % 60 {
                    0 => format!("{} min", lifetime / 60),
                    _ => format!("{lifetime} sec"),
                },
            });
        }
        if signed_at > now + SKEW_SECONDS {
            return Err(Refusal::NotYetCurrent {
                signed: format_date(signed_at),
                limit: format_date(now + SKEW_SECONDS),
                now: format_date(now),
            });
        }
        Ok(())
    }
}

impl<'a> Fields<'a> {
    fn of_header(header: &'a HeaderValue, headers: &'a HeaderMap) -> Result<Self, Refusal> {
        let Some((ALGORITHM, list)) = header.to_str().ok().and_then(|it| it.split_once(' ')) else {
            return Err(WRONG_ALGORITHM);
        };
        let mut fields = Self { date: date_in(headers), ..Self::default() };
        for (name, value) in list.split(',').filter_map(|it| it.trim_ascii().split_once('=')) {
            match name {
                "Credential" => fields.credential = Some(value.into()),
                "SignedHeaders" => fields.signed_headers = Some(value.into()),
                "Signature" => fields.signature = Some(value.into()),
                _ => {}
            }
        }
        Ok(fields)
    }

    fn of_query(query: &str) -> Result<Option<Self>, Refusal> {
        let mut fields = Self::default();
        let mut algorithm = None;
        for (name, value) in form_pairs(query.as_bytes()) {
            let field = match &*name {
                b"X-Amz-Algorithm" => &mut algorithm,
                b"X-Amz-Credential" => &mut fields.credential,
                b"X-Amz-SignedHeaders" => &mut fields.signed_headers,
                b"X-Amz-Signature" => &mut fields.signature,
                b"X-Amz-Date" => &mut fields.date,
                b"X-Amz-Expires" => &mut fields.expires,
                b"X-Amz-Security-Token" => &mut fields.session_token,
                _ => continue,
            };
            *field = Some(String::from_utf8_lossy(&value).into_owned().into());
        }
        match algorithm.as_deref() {
            Some(ALGORITHM) => Ok(Some(fields)),
            None if fields.credential.is_none() && fields.signature.is_none() => Ok(None),
            _ => Err(WRONG_ALGORITHM),
        }
    }
}

/// As a signature has it. Without `X-Amz-Date`, it may be given in HTTP's own form.
fn date_in(headers: &HeaderMap) -> Option<Cow<'_, str>> {
    if let Some(date) = headers.get(DATE) {
        return date.to_str().ok().map(Cow::Borrowed);
    }
    let date = headers.get(http::header::DATE)?.to_str().ok()?;
    let time = DateTimeParser::new().parse_timestamp(date);
    Some(time.map_or(date.into(), |it| format_date(it.as_second()).into()))
}

/// The day as a scope writes it, and the time in epoch seconds.
fn parse_date(date: &str) -> Option<(&str, i64)> {
    let (day, _) = date.split_once('T').filter(|(day, time)| (day.len(), time.len()) == (8, 7))?;
    Some((day, date.parse::<Timestamp>().ok()?.as_second()))
}

pub(crate) fn format_date(second: i64) -> String {
    Timestamp::from_second(second).unwrap_or_default().strftime("%Y%m%dT%H%M%SZ").to_string()
}
