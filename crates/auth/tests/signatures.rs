//! The two signatures here were computed by botocore's signer.

use std::time::{Duration, SystemTime};

use ferryq_auth::{Refusal, Signature, form_pairs};
use http::Request;

/// 2026-01-01T00:00:00Z.
const SIGNED_AT: u64 = 1_767_225_600;

const IN_HEADER: &str = "POST /
host: localhost:9324
content-type: application/x-amz-json-1.0
x-amz-date: 20260101T000000Z
x-amz-target: AmazonSQS.ListQueues
authorization: AWS4-HMAC-SHA256 Credential=test/20260101/us-east-1/sqs/aws4_request, \
SignedHeaders=content-type;host;x-amz-date;x-amz-target, \
Signature=a4381334cb748eb861f9e9b579eec49a7496a7bfe64de746831e5134b5e1a102

{}";

const PRESIGNED: &str = "GET /000000000000/q?Action=SendMessage&MessageBody=a%20b\
&X-Amz-Algorithm=AWS4-HMAC-SHA256\
&X-Amz-Credential=test%2F20260101%2Fus-east-1%2Fsqs%2Faws4_request\
&X-Amz-Date=20260101T000000Z&X-Amz-Expires=60&X-Amz-SignedHeaders=host\
&X-Amz-Signature=d6a105c82f7d1ad7ec34358189b7188ecf248a358f98d8a7954cdde3ce5ba2aa
host: localhost:9324

";

fn verify_with(secret: &str, request: &str, age_seconds: i64) -> Result<(), Refusal> {
    let (head, body) = request.split_once("\n\n").unwrap();
    let mut lines = head.lines();
    let (method, uri) = lines.next().unwrap().split_once(' ').unwrap();
    let request = lines
        .map(|line| line.split_once(": ").unwrap())
        .fold(Request::builder().method(method).uri(uri), |it, (name, value)| {
            it.header(name, value)
        });
    let (head, ()) = request.body(()).unwrap().into_parts();
    let signature = Signature::parse(&head)?.unwrap();
    assert_eq!((signature.key_id(), signature.service()), ("test", "sqs"));
    let now = Duration::from_secs(SIGNED_AT.strict_add_signed(age_seconds));
    signature.verify(secret, body.as_bytes(), SystemTime::UNIX_EPOCH + now)
}

fn verify_changed(request: &str, old: &str, new: &str) -> Result<(), Refusal> {
    assert!(request.contains(old), "{old}");
    verify_with("secret", &request.replace(old, new), 0)
}

#[test]
fn a_remembered_signing_key_serves_only_its_own_secret() {
    for request in [IN_HEADER, PRESIGNED] {
        assert_eq!(verify_with("secret", request, 0), Ok(()));
        assert_eq!(verify_with("other", request, 0), Err(Refusal::Mismatch));
        assert_eq!(verify_with("secret", request, 0), Ok(()));
    }
}

#[test]
fn other_spellings_of_the_same_request_pass() {
    for (request, old, new) in [
        (IN_HEADER, ", Sign", ",Sign"),
        (IN_HEADER, "host: localhost:9324", "host:   localhost:9324 \nunsigned: header"),
        (PRESIGNED, "a%20b", "%61+b"),
        (PRESIGNED, "Action=SendMessage&MessageBody=a%20b", "MessageBody=a%20b&Action=SendMessage"),
        (PRESIGNED, "/q?", "//other/.././q?"),
    ] {
        assert_eq!(verify_changed(request, old, new), Ok(()), "{new}");
    }
}

#[test]
fn any_change_to_what_was_signed_is_a_mismatch() {
    for (request, old, new) in [
        (IN_HEADER, "POST", "PUT"),
        (IN_HEADER, "POST /", "POST /q"),
        (IN_HEADER, "POST /", "POST /?a"),
        (IN_HEADER, "{}", "{ }"),
        (IN_HEADER, "9324", "9325"),
        (IN_HEADER, "ListQueues", "ListQueues\nx-amz-target: AmazonSQS.DeleteQueue"),
        (IN_HEADER, "us-east-1", "us-east-2"),
        (IN_HEADER, "T000000Z", "T000001Z"),
        (IN_HEADER, "Signature=a4", "Signature="),
        (PRESIGNED, "a%20b", "a%2Bb"),
        (PRESIGNED, "Expires=60", "Expires=600"),
        (PRESIGNED, "9324\n\n", "9324\n\nAction=DeleteQueue"),
    ] {
        assert_eq!(verify_changed(request, old, new), Err(Refusal::Mismatch), "{new}");
    }
}

#[test]
fn a_signature_that_leaves_something_out_is_incomplete() {
    for (request, old, new) in [
        (IN_HEADER, "AWS4-HMAC-SHA256", "Basic"),
        (IN_HEADER, "Credential=test/", "Credential="),
        (IN_HEADER, "/aws4_request", "/other"),
        (IN_HEADER, "Signature=", "Other="),
        (IN_HEADER, "x-amz-date: ", "x-other: "),
        (IN_HEADER, "20260101T000000Z", "2026-01-01T00:00:00Z"),
        (IN_HEADER, ";host", ""),
        (IN_HEADER, ";host", ";host;host"),
        (IN_HEADER, "=content-type", "=Content-Type"),
        (PRESIGNED, "Expires=60", "Expires=604801"),
        (PRESIGNED, "X-Amz-Algorithm", "Other"),
        (PRESIGNED, "9324", "9324\nx-amz-target: AmazonSQS.ListQueues"),
    ] {
        let result = verify_changed(request, old, new);
        assert!(matches!(result, Err(Refusal::Incomplete(_))), "{old} as {new}: {result:?}");
    }
}

#[test]
fn a_key_derived_for_one_day_is_refused_on_another() {
    assert_eq!(verify_changed(IN_HEADER, "/20260101", "/20251231"), Err(Refusal::WrongScopeDate));
}

#[test]
fn clocks_may_differ_by_fifteen_minutes() {
    assert_eq!(verify_with("secret", IN_HEADER, 900), Ok(()));
    assert_eq!(verify_with("secret", IN_HEADER, -900), Ok(()));
    assert_eq!(
        verify_with("secret", IN_HEADER, 901).unwrap_err().to_string(),
        "Signature expired: 20260101T000000Z is now earlier than 20260101T000001Z \
         (20260101T001501Z - 15 min.) Check the clocks of the client and the server, and sign again."
    );
    assert!(matches!(verify_with("secret", IN_HEADER, -901), Err(Refusal::NotYetCurrent { .. })));
}

#[test]
fn a_presigned_url_lasts_as_long_as_it_says() {
    assert_eq!(verify_with("secret", PRESIGNED, 60), Ok(()));
    assert!(matches!(verify_with("secret", PRESIGNED, 61), Err(Refusal::Expired { .. })));
}

#[test]
fn a_request_without_credentials_has_no_signature() {
    let (head, ()) = Request::get("/?Action=ListQueues").body(()).unwrap().into_parts();
    assert!(Signature::parse(&head).unwrap().is_none());
}

#[test]
fn a_form_is_decoded_without_loss() {
    let pairs: Vec<_> = form_pairs(b"a=1+%2b%FF=&&bare&%6E=%4%zz%")
        .map(|(name, value)| format!("{}: {}", name.escape_ascii(), value.escape_ascii()))
        .collect();
    assert_eq!(pairs, ["a: 1 +\\xff=", "bare: ", "n: %4%zz%"]);
}
