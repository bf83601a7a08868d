//! The topics, and each one's subscriptions.

use std::collections::BTreeMap;

use ferryq_service::Result;
use maud::{Markup, html};
use serde_json::Value;

use crate::form::{encode, link};
use crate::routes::queue_path;
use crate::view::layout::{Page, Section, empty};
use crate::view::words::{counted, name_in};
use crate::visit::{Answer, Request, ask};

const PATH: &str = "/console/topics";

type Attributes = BTreeMap<String, String>;

pub(crate) async fn list(request: &Request<'_>) -> Result<Answer> {
    let listing = ask!(request, Record, "ListTopics", {"NextToken": request.query.given("after")})?;
    let mut topics = Vec::new();
    for arn in members(&listing["Topics"], "TopicArn") {
        let attributes = ask!(request, Entries, "GetTopicAttributes", {"TopicArn": arn});
        topics.push((name_in(arn), attributes.ok()));
    }
    let count = |attributes: &Attributes, name| attributes[name].parse().unwrap_or_default();
    let content = html! {
        #topics data-live {
            @if topics.is_empty() {
                (empty("No topics yet", html! { "A topic copies each message to the queues that subscribe to it. Create one with any SNS client, or in the configuration file." }))
            } @else {
                .card.table { table.stacked {
                    thead { tr { @for heading in ["Name", "Subscriptions"] { th scope="col" { (heading) } } } }
                    tbody { @for (name, attributes) in &topics {
                        @let broken = attributes.as_ref().map_or(0, |it| count(it, "FerryqSubscriptionsBroken"));
                        tr.alarm[broken > 0] {
                            th scope="row" { a.name href={ (PATH) "/" (encode(name)) } { (name) } }
                            td.span { @match attributes {
                                Some(it) => (counted(count(it, "SubscriptionsConfirmed"), "subscription")),
                                None => "You may not see its subscriptions.",
                            } " " @if broken > 0 { span.badge.bad { (broken) " cannot deliver" } } }
                        }
                    } }
                } }
                (next_page(PATH, &listing))
            }
        }
    };
    Ok(Answer::Page(Page::new("Topics", content).within(Section::Topics)))
}

pub(crate) async fn show(request: &Request<'_>, name: &str) -> Result<Answer> {
    let arn = request.topic_arn(name);
    let listing = ask!(request, Record, "ListSubscriptionsByTopic", {"TopicArn": arn, "NextToken": request.query.given("after")})?;
    let mut subscriptions = Vec::new();
    for arn in members(&listing["Subscriptions"], "SubscriptionArn") {
        subscriptions
            .push(ask!(request, Entries, "GetSubscriptionAttributes", {"SubscriptionArn": arn})?);
    }
    subscriptions.sort_by(|one, other| one["Endpoint"].cmp(&other["Endpoint"]));
    let content = html! {
        p.quiet.name { code { (arn) } }
        #subscriptions data-live {
            @if subscriptions.is_empty() {
                (empty("No subscriptions", html! { "What is published to this topic goes nowhere." }))
            } @else {
                .card.table { table.stacked {
                    thead { tr { @for heading in ["Queue", "State", "Delivery", "Filter"] { th scope="col" { (heading) } } } }
                    tbody { @for it in &subscriptions { (row(request, it)) } }
                } }
                (next_page(&format!("{PATH}/{}", encode(name)), &listing))
            }
        }
    };
    Ok(Answer::Page(Page::new(name, content).within(Section::Topics)))
}

fn row(request: &Request<'_>, subscription: &Attributes) -> Markup {
    let (endpoint, problem) = (&subscription["Endpoint"], subscription.get("FerryqProblem"));
    let (queue, account) =
        (name_in(endpoint), |arn: &str| arn.split(':').nth(4).map(str::to_owned));
    html! {
        tr.alarm[problem.is_some()] {
            th scope="row" {
                @if account(endpoint) == account(&request.arn_of(queue)) { a.name href=(queue_path(queue, "")) { (queue) } }
                @else { span.name { (endpoint) } }
            }
            td.span data-label="State" { @match problem {
                Some(problem) => { span.badge.bad { "Cannot deliver" } small { (problem) } }
                None => span.badge.good { "Delivers" },
            } }
            td data-label="Delivery" { @if subscription["RawMessageDelivery"] == "true" { "Raw" } @else { "Envelope" } }
            td.span data-label="Filter" { @match subscription.get("FilterPolicy") {
                Some(filter) => {
                    code.name { (filter) }
                    small { @if subscription["FilterPolicyScope"] == "MessageBody" { "on the body" } @else { "on the attributes" } }
                }
                None => "None",
            } }
        }
    }
}

fn next_page(path: &str, listing: &Value) -> Markup {
    html! {
        @if let Some(token) = listing["NextToken"].as_str() {
            nav.pager aria-label="Pages" { span {} a.button rel="next" href=(link(path, &[("after", token)])) { "Next" } }
        }
    }
}

fn members<'a>(items: &'a Value, name: &str) -> Vec<&'a str> {
    items.as_array().into_iter().flatten().filter_map(|item| item[name].as_str()).collect()
}
