//! Browsing and searching a queue's messages. A search goes a step at a time: each page links to
//! the next, and the script follows those links until it has a page of matches or is stopped.

use ferryq_service::Result;
use ferryq_service::output::{Peeked, PeekedMessage};
use maud::{Markup, html};

use super::message::{state, system_attribute};
use super::queue::is_fifo;
use crate::form::link;
use crate::routes::{message_path, queue_path};
use crate::view::layout::{Page, empty};
use crate::view::words::{ago, count, counted, name_in};
use crate::visit::{Answer, Request, ask};

const PAGE_SIZE: usize = 50;
const PREVIEW_CHARACTERS: usize = 160;
const STATES: [(&str, &str); 5] = [
    ("", "All"),
    ("visible", "Visible"),
    ("in-flight", "In flight"),
    ("delayed", "Delayed"),
    ("blocking", "Blocked groups"),
];

pub(crate) async fn show(request: &Request<'_>, name: &str) -> Result<Answer> {
    let (query, path) = (&request.query, queue_path(name, "messages"));
    let (search, wanted) = (query.get("q"), query.get("state"));
    let Peeked { messages, examined, next_token } = ask!(request, Peeked, "PeekMessages", {
        "QueueUrl": name,
        "State": query.given("state"),
        "Contains": search,
        "NextToken": query.given("after"),
        "MaxResults": PAGE_SIZE,
    })?;
    let examined = examined.saturating_add(query.number("examined")?.unwrap_or_default());
    let next = next_token.map(|token| {
        let examined = examined.to_string();
        link(&path, &[("state", wanted), ("q", search), ("after", &token), ("examined", &examined)])
    });
    let content = html! {
        .toolbar {
            nav.choices aria-label="State" {
                @for (own, label) in STATES.into_iter().filter(|it| it.0 != "blocking" || is_fifo(name)) {
                    a href=(link(&path, &[("state", own), ("q", search)])) aria-current=[(own == wanted).then_some("true")] { (label) }
                }
            }
            form.search role="search" action=(path) {
                input type="hidden" name="state" value=(wanted);
                input type="search" name="q" value=(search) placeholder="Body, id, group or attribute" aria-label="Search messages";
                button { "Search" }
            }
        }
        @if messages.is_empty() && next.is_none() && query.given("after").is_none() {
            (nothing(name, wanted, search, examined))
        } @else {
            form method="post" action=(queue_path(name, "chosen")) {
                .card.table { table.stacked.messages {
                    thead { tr {
                        th.tick { input #all type="checkbox" aria-label="Choose all" hidden; }
                        th scope="col" { "Body" }
                        @if is_fifo(name) { th scope="col" { "Group" } }
                        th scope="col" { "State" }
                        th.number scope="col" { "Receives" }
                        th.number scope="col" { "Sent" }
                    } }
                    tbody #found { @for message in &messages { (row(name, message)) } }
                } }
                .pager.sticky {
                    .actions {
                        button name="step" value="redrive" { "Redrive chosen…" }
                        button name="step" value="delete" { "Delete chosen…" }
                    }
                    button #stop type="button" hidden { "Stop" }
                    #progress role="status" {
                        @if !search.is_empty() {
                            span { "Searched " (counted(examined, "message")) @if next.is_none() { ", to the end." } @else { "." } }
                        }
                        @if let Some(next) = next { a #more .button rel="next" href=(next) data-page-size=(PAGE_SIZE) { "More" } }
                    }
                }
            }
            p.quiet { "Oldest first. Looking at a message does not receive it, and changes no count." }
        }
    };
    Ok(Answer::Page(Page::of_queue(name, "messages", content).noting(query)))
}

fn nothing(name: &str, state: &str, search: &str, examined: u64) -> Markup {
    match (state, search) {
        ("", "") => empty(
            "The queue is empty",
            html! { a href=(queue_path(name, "send")) { "Send a message" } },
        ),
        ("blocking", "") => empty(
            "No group is blocked",
            html! { "A group waits while its oldest message is in flight or delayed." },
        ),
        (_, "") => empty(
            "No message is in that state",
            html! { a href=(queue_path(name, "messages")) { "Show all messages" } },
        ),
        _ => empty(
            "No message matches",
            html! { "Searched " (counted(examined, "message")) ", to the end." },
        ),
    }
}

fn row(queue: &str, peeked: &PeekedMessage) -> Markup {
    let PeekedMessage { message, position, .. } = peeked;
    let start = &message.body[..message.body.len().min(4 * PREVIEW_CHARACTERS + 4)];
    let preview =
        String::from_iter(String::from_utf8_lossy(start).chars().take(PREVIEW_CHARACTERS));
    let number = |name| system_attribute(message, name).and_then(|it| it.parse().ok()).unwrap_or(0);
    let source = system_attribute(message, "DeadLetterQueueSourceArn").map(name_in);
    html! {
        tr {
            td.tick { input type="checkbox" name="position" value=(position) aria-label={ "Choose " (message.id) }; }
            th scope="row" {
                a.preview href=(message_path(queue, position)) {
                    @if preview.trim().is_empty() { em { "white space" } } @else { (preview) }
                    @if preview.len() < message.body.len() { "…" }
                }
                @if let Some(source) = source { small { "from " (source) } }
            }
            @if is_fifo(queue) { td.name data-label="Group" { (system_attribute(message, "MessageGroupId").unwrap_or_default()) } }
            td data-label="State" { (state(queue, peeked)) }
            td.number data-label="Receives" { (count(number("ApproximateReceiveCount"))) }
            td.number data-label="Sent" { (ago(number("SentTimestamp"))) }
        }
    }
}
