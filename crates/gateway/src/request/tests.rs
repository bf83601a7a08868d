use ferryq_service::{Error, ErrorKind, forbidden_character};
use http::Request;
use http::header::CONTENT_TYPE;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use super::*;
use crate::response::AWS_JSON;

/// An action, and the same parameters in each protocol.
const EQUIVALENTS: [(&str, &str, &str); 13] = [
    (
        "SendMessageBatch",
        r#"{"QueueUrl":"q","Entries":[{"Id":"a","MessageBody":"é \"+","DelaySeconds":5.0},
            {"Id":"b","MessageAttributes":{"n":{"DataType":"Binary","BinaryValue":"AP8="}}}]}"#,
        "QueueUrl=q&SendMessageBatchRequestEntry.10.Id=b\
         &SendMessageBatchRequestEntry.10.MessageAttribute.1.Name=n\
         &SendMessageBatchRequestEntry.10.MessageAttribute.1.Value.DataType=Binary\
         &SendMessageBatchRequestEntry.10.MessageAttribute.1.Value.BinaryValue=AP8%3D\
         &SendMessageBatchRequestEntry.9.Id=a&SendMessageBatchRequestEntry.9.DelaySeconds=5\
         &SendMessageBatchRequestEntry.9.MessageBody=%C3%A9+%22%2B",
    ),
    (
        "ReceiveMessage",
        r#"{"AttributeNames":["All"],"MessageSystemAttributeNames":["a","b",null],
            "MessageAttributeNames":[],"WaitTimeSeconds":-1,"VisibilityTimeout":null,
            "ReceiveRequestAttemptId":"r"}"#,
        "AttributeName=All&MessageSystemAttributeName.1=a&MessageSystemAttributeNames.2=b\
         &MessageAttributeNames=&WaitTimeSeconds=-1&ReceiveRequestAttemptId=r",
    ),
    (
        "CreateQueue",
        r#"{"QueueName":"q","Attributes":{"Policy":""},"tags":{"k":"v","bare":""},"New":[{}]}"#,
        "QueueName=q&Attribute.Name=Policy&Attribute.Value=&Tag.1.Key=k&Tag.1.Value=v\
         &Tag.2.Key=bare&New.1=x&Version=2012-11-05",
    ),
    (
        "AddPermission",
        r#"{"Label":"l","AWSAccountIds":["1","2"],"Actions":["*"]}"#,
        "Label=l&AWSAccountId.1=1&AWSAccountId.2=2&ActionName.1=*",
    ),
    (
        "SendMessage",
        r#"{"MessageBody":"b","MessageGroupId":"g&","MessageDeduplicationId":"d="}"#,
        "MessageBody=b&MessageGroupId=g%26&MessageDeduplicationId=d%3D",
    ),
    (
        "ListDeadLetterSourceQueues",
        r#"{"QueueUrl":"q","MaxResults":2,"NextToken":"t"}"#,
        "QueueUrl=q&MaxResults=2&NextToken=t",
    ),
    (
        "StartMessageMoveTask",
        r#"{"SourceArn":"arn:a","DestinationArn":"arn:b","MaxNumberOfMessagesPerSecond":7}"#,
        "SourceArn=arn%3Aa&DestinationArn=arn:b&MaxNumberOfMessagesPerSecond=7",
    ),
    ("ListMessageMoveTasks", r#"{"SourceArn":"a","MaxResults":10}"#, "SourceArn=a&MaxResults=10"),
    ("CancelMessageMoveTask", r#"{"TaskHandle":"e30+="}"#, "TaskHandle=e30%2B%3D"),
    ("TagQueue", r#"{"Tags":{"k":"v"}}"#, "Tag.1.Key=k&Tag.1.Value=v"),
    ("UntagQueue", r#"{"TagKeys":["k"]}"#, "TagKey.1=k"),
    ("DeleteMessageBatch", r#"{"Entries":[]}"#, "Entries="),
    ("ListQueues", "", ""),
];

fn json_head(action: &str) -> Parts {
    let request = Request::post("/").header(TARGET, format!("AmazonSQS.{action}"));
    request.header(CONTENT_TYPE, AWS_JSON).body(()).unwrap().into_parts().0
}

fn query_head(uri: &str) -> Parts {
    Request::post(uri).body(()).unwrap().into_parts().0
}

fn inspect<T>(head: &Parts, body: &[u8], look: impl FnOnce(Action<'_>) -> T) -> Result<T, Failure> {
    Encoded::of(head, body)?.decode().map(look)
}

fn decode(head: &Parts, body: impl AsRef<[u8]>) -> Result<String, Failure> {
    inspect(head, body.as_ref(), |action| format!("{action:?}"))
}

fn refusal(head: &Parts, body: impl AsRef<[u8]>) -> Error {
    match decode(head, body) {
        Err(Failure::Refused(error)) => error,
        other => panic!("{other:?}"),
    }
}

#[test]
fn both_protocols_give_the_same_action() {
    for (action, json, form) in EQUIVALENTS {
        let from_query = decode(&query_head(&format!("/?Action={action}")), form);
        assert_eq!(decode(&json_head(action), json).unwrap(), from_query.unwrap());
    }
}

#[test]
fn a_path_names_the_queue_unless_a_parameter_does() {
    let on_path = |form| decode(&query_head("/000000000000/q"), form);
    let purge = |url| decode(&json_head("PurgeQueue"), format!(r#"{{"QueueUrl":"{url}"}}"#));
    assert_eq!(on_path("Action=PurgeQueue"), purge("/000000000000/q"));
    assert_eq!(on_path("Action=PurgeQueue&QueueUrl=other"), purge("other"));
    assert_eq!(on_path(""), Err(Failure::NoOperation));
    let error = refusal(&query_head("/000000000000/q"), "Action=ListQueues");
    assert_eq!(error.message, "The action ListQueues is not valid for this endpoint.");
}

#[test]
fn a_body_that_is_not_unicode_reaches_the_service_to_be_refused() {
    let fault = |head: &Parts, body: &[u8]| {
        inspect(head, body, |action| match action {
            Action::SendMessage(input) => forbidden_character(&input.message_body.unwrap().0),
            other => panic!("{other:?}"),
        })
    };
    let json = json_head("SendMessage");
    assert_eq!(fault(&json, br#"{"MessageBody":"a\ud800"}"#), Ok(Some(0xD800)));
    assert_eq!(fault(&json, br#"{"MessageBody":"\ud83d\ude00"}"#), Ok(None));
    assert_eq!(fault(&json, b"{\"MessageBody\":\"\xFF\"}"), Ok(Some(0xFF)));
    assert_eq!(fault(&query_head("/"), b"Action=SendMessage&MessageBody=%FF"), Ok(Some(0xFF)));
}

#[test]
fn a_wrong_json_type_is_named_as_amazon_names_it() {
    for (body, message) in [
        (r#"{"DelaySeconds":"5"}"#, "STRING_VALUE cannot be converted to Integer"),
        (r#"{"DelaySeconds":0.5}"#, "NUMBER_VALUE cannot be converted to Integer"),
        (r#"{"MessageBody":true}"#, "TRUE_VALUE cannot be converted to String"),
        (r#"{"MessageAttributes":[]}"#, "START_ARRAY cannot be converted to Map"),
    ] {
        assert_eq!(
            refusal(&json_head("SendMessage"), body),
            ErrorKind::MalformedInput.with(message)
        );
    }
}

#[test]
fn sts_speaks_only_query() {
    assert!(decode(&query_head("/"), "Action=GetCallerIdentity").is_ok());
    assert_eq!(refusal(&json_head("GetCallerIdentity"), "{}").kind, ErrorKind::InvalidAction);
}

#[test]
fn an_attribute_without_a_value_is_not_taken_for_its_removal() {
    let form = "Action=SetQueueAttributes&Attribute.1.Name=Policy";
    assert_eq!(refusal(&query_head("/"), form).kind, ErrorKind::MissingParameter);
}

#[test]
fn a_flood_of_tiny_items_is_not_kept() {
    let entries = format!(r#"{{"Entries":[{}{{}}]}}"#, "{},".repeat(50_000));
    assert!(decode(&json_head("SendMessageBatch"), entries).unwrap().len() < 5_000);
    assert_eq!(refusal(&query_head("/"), "a&".repeat(50_000)).kind, ErrorKind::MalformedInput);
}

/// Damages a valid request with stray syntax, deletions and copies of its own parts.
fn mutate(valid: &str, random: &mut StdRng) -> Vec<u8> {
    const SYNTAX: &str =
        r#"{ } [ ] " \ , : null -1e999 \ud800 \u00 & = . % %FF .0. .Value 99999999999999999999"#;
    let syntax: Vec<_> = SYNTAX.split(' ').collect();
    let mut bytes = valid.as_bytes().to_vec();
    for _ in 0..random.random_range(1..4) {
        let mut span = || {
            let start = random.random_range(0..=bytes.len());
            start..bytes.len().min(start + random.random_range(0..12))
        };
        let (target, source) = (span(), span());
        let replacement = match random.random_range(0..4) {
            0 => syntax.choose(random).unwrap().as_bytes().to_vec(),
            1 => bytes[source].to_vec(),
            2 => vec![random.random()],
            _ => Vec::new(),
        };
        bytes.splice(target, replacement);
    }
    bytes
}

#[test]
fn a_damaged_request_is_decoded_or_refused_and_nothing_else() {
    use ErrorKind::{InvalidAction, MalformedInput, MissingParameter};

    let mut random = StdRng::seed_from_u64(1);
    let refusals = [InvalidAction, MalformedInput, MissingParameter];
    let mut decoded = [0; 2];
    for (action, json, form) in EQUIVALENTS {
        let protocols =
            [(json_head(action), json), (query_head(&format!("/?Action={action}")), form)];
        for ((head, valid), decoded) in protocols.iter().zip(&mut decoded) {
            for _ in 0..3_000 {
                let body = mutate(valid, &mut random);
                match inspect(head, &body, |it| it.name()) {
                    Ok(name) if name == action => *decoded += 1,
                    Err(Failure::Refused(error)) if refusals.contains(&error.kind) => {}
                    other => panic!("{other:?} from {}", body.escape_ascii()),
                }
            }
        }
    }
    assert!(decoded.iter().all(|&count| count > 500), "too few reach the end: {decoded:?}");
}
