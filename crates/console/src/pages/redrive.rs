//! Redriving a whole dead-letter queue, and watching that.

use ferryq_service::Result;
use ferryq_service::moved::{NO_DESTINATION, NO_ORIGIN, NOT_ALLOWED};
use ferryq_service::output::MoveTask;
use maud::{Markup, html};
use serde_json::json;

use super::queue::summary;
use crate::routes::queue_path;
use crate::view::fields::{Field, Kind, grid};
use crate::view::layout::{Page, empty};
use crate::view::words::{ago, count, name_in};
use crate::visit::{Answer, Request, ask};

pub(super) const DESTINATION: Field = Kind::Text.field(
    "destination",
    "Destination queue",
    "Leave it empty to return each message to the queue that it came from.",
);
const RATE: Field =
    Kind::Number.field("rate", "Messages a second", "1 to 500. Leave it empty for no limit.");

pub(crate) async fn tasks(request: &Request<'_>, name: &str) -> Result<Answer> {
    let (form, arn, path) = (&request.form, request.arn_of(name), queue_path(name, "redrive"));
    let work = async {
        let destination = form.given(DESTINATION.name).map(|it| request.arn_of(it));
        let (action, input) = match form.given("cancel") {
            Some(handle) => ("CancelMessageMoveTask", json!({"TaskHandle": handle})),
            None => (
                "StartMessageMoveTask",
                json!({
                    "SourceArn": arn,
                    "DestinationArn": destination,
                    "MaxNumberOfMessagesPerSecond": form.number(RATE.name)?,
                }),
            ),
        };
        request.call(action, input).await.map(|_| path.clone())
    };
    let takes_dead_letters = summary(request, name, false).await?.dead_letter_sources > 0;
    let tasks =
        ask!(request, MoveTasks, "ListMessageMoveTasks", {"SourceArn": arn, "MaxResults": 10})?;
    let page = || {
        let content = html! {
            @if takes_dead_letters {
                form.card method="post" action=(path) {
                    h2 { "Redrive all messages" }
                    p.quiet { "Moves every message that is visible now. To move only some, choose them under " a href=(queue_path(name, "messages")) { "Messages" } "." }
                    (grid(&[DESTINATION, RATE], form))
                    button.primary { "Start the redrive" }
                }
            } @else {
                (empty("This is not a dead-letter queue", html! { "No queue names it as one. You can still move " a href=(queue_path(name, "messages")) { "chosen messages" } " to another queue." }))
            }
            #tasks data-live=(if tasks.iter().any(is_active) { "1" } else { "" }) {
                @if !tasks.is_empty() { (table(&path, &tasks)) }
            }
        };
        Page::of_queue(name, "redrive", content)
    };
    request.form_page(work, page).await
}

fn is_active(task: &MoveTask) -> bool {
    matches!(task.status, "RUNNING" | "CANCELLING")
}

fn table(path: &str, tasks: &[MoveTask]) -> Markup {
    html! {
        .card.table { table.stacked {
            thead { tr { @for heading in ["Started", "Status", "Destination", "Progress"] { th scope="col" { (heading) } } td {} } }
            tbody { @for task in tasks {
                @let total = task.messages_to_move.max(task.messages_moved);
                tr {
                    th scope="row" { (ago(task.started_timestamp)) }
                    td data-label="Status" {
                        span.badge.busy[is_active(task)].good[task.status == "COMPLETED"].bad[task.status == "FAILED"] {
                            (task.status[..1]) (task.status[1..].to_lowercase())
                        }
                        @if let Some(reason) = &task.failure_reason { small { (explain(reason)) } }
                    }
                    td.name data-label="Destination" {
                        (task.destination_arn.as_deref().map(name_in).unwrap_or("Each message's source"))
                    }
                    td data-label="Progress" {
                        progress max=(total.max(1)) value=(task.messages_moved) aria-label="Messages moved" {}
                        small { (count(task.messages_moved)) " of " (count(total)) }
                    }
                    td { @if let Some(handle) = &task.handle {
                        form method="post" action=(path) { button name="cancel" value=(handle) { "Cancel" } }
                    } }
                }
            } }
        } }
    }
}

fn explain(reason: &str) -> &str {
    match reason {
        NO_ORIGIN => "A message was sent straight here. Name a destination.",
        NO_DESTINATION => "The destination no longer exists.",
        NOT_ALLOWED => "A message came from a queue that you may not send to.",
        other => other,
    }
}
