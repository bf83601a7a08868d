//! One message.

use base64::prelude::{BASE64_STANDARD, Engine};
use ferryq_service::Result;
use ferryq_service::output::{Message, PeekedMessage};
use maud::{Markup, html};

use crate::routes::{message_path, queue_path};
use crate::view::body::{coloured, indented};
use crate::view::layout::{Page, empty};
use crate::view::words::{ago, bytes, counted, date, duration, name_in};
use crate::visit::{Answer, Request, ask};

const LABELS: [(&str, &str); 6] = [
    ("ApproximateReceiveCount", "Receives"),
    ("MessageGroupId", "Group"),
    ("MessageDeduplicationId", "Deduplication id"),
    ("SequenceNumber", "Sequence number"),
    ("SenderId", "Sender"),
    ("AWSTraceHeader", "Trace header"),
];
const TIMES: [(&str, &str); 2] =
    [("SentTimestamp", "Sent"), ("ApproximateFirstReceiveTimestamp", "First received")];

pub(crate) async fn show(request: &Request<'_>, name: &str, position: &str) -> Result<Answer> {
    let peeked = ask!(request, Peeked, "PeekMessages", {"QueueUrl": name, "Position": position})?;
    let content = match peeked.messages.first() {
        Some(message) => whole(name, message),
        None => empty(
            "That message is no longer here",
            html! { "It was deleted, has expired, or has moved to another queue. " a href=(queue_path(name, "messages")) { "Show the others" } "." },
        ),
    };
    Ok(Answer::Page(Page::of_queue(name, "messages", content)))
}

pub(super) fn system_attribute<'a>(message: &'a Message, name: &str) -> Option<&'a str> {
    message.system_attributes.iter().find(|(own, _)| *own == name).map(|(_, value)| &**value)
}

pub(super) fn state(queue: &str, peeked: &PeekedMessage) -> Markup {
    let left = duration(peeked.hidden_millis.div_ceil(1000));
    html! {
        @match (peeked.state, &peeked.blocked_by) {
            ("in-flight", _) => { span.badge.busy { "In flight" } small { "for another " (left) } }
            ("delayed", _) => { span.badge { "Delayed" } small { "for another " (left) } }
            (_, Some(oldest)) => { span.badge.warn { "Blocked" } small { "by " a href=(message_path(queue, oldest)) { "an older message" } } }
            _ => { span.badge.good { "Visible" } }
        }
        @if peeked.hidden_millis > 0 && peeked.followers > 0 {
            small { "holds up " (counted(peeked.followers, "message")) }
        }
    }
}

fn whole(queue: &str, peeked: &PeekedMessage) -> Markup {
    let message = &peeked.message;
    let (body, attribute) =
        (String::from_utf8_lossy(&message.body), |it| system_attribute(message, it));
    html! {
        section.card {
            header.heading {
                h2 { "Body " small { (bytes(message.body.len() as u64)) } }
                form.actions method="post" action=(queue_path(queue, "chosen")) {
                    input type="hidden" name="position" value=(peeked.position);
                    button name="step" value="redrive" { "Redrive…" }
                    button name="step" value="delete" { "Delete message…" }
                }
            }
            @if let Some(json) = indented(&body) {
                pre tabindex="0" { code #formatted { (coloured(&json)) } }
                details { summary { "As it was sent" } pre tabindex="0" { code #body { (body) } } }
            } @else {
                pre tabindex="0" { code #body { (body) } }
            }
        }
        section.card {
            h2 { "Details" }
            dl.facts {
                dt { "Id" } dd { code { (message.id) } }
                dt { "State" } dd { (state(queue, peeked)) }
                @if let Some(source) = attribute("DeadLetterQueueSourceArn").map(name_in) {
                    dt { "Source queue" } dd { a.name href=(queue_path(source, "")) { (source) } }
                }
                @for (name, label) in TIMES { @if let Some(Ok(millis)) = attribute(name).map(str::parse) {
                    dt { (label) } dd { (date(millis)) ", " (ago(millis)) }
                } }
                @for (name, label) in LABELS { @if let Some(value) = attribute(name) {
                    dt { (label) } dd { (value) }
                } }
            }
        }
        @if !message.attributes.is_empty() {
            section.card {
                h2 { "Attributes" }
                dl.facts #attributes { @for it in &message.attributes {
                    dt { (it.name) small { (it.data_type) } }
                    dd { code { @if it.is_binary() { (BASE64_STANDARD.encode(&it.value)) } @else { (String::from_utf8_lossy(&it.value)) } } }
                } }
            }
        }
    }
}
