//! The parts of SQS that ferryq lacks. A request for one is refused whole, never half obeyed.

use crate::input::{CreateQueue, QueueAttributes, SendMessage, Tags};
use crate::queues::asks_for_fifo;
use crate::{Action, Error, ErrorKind, Result};

pub(crate) fn refuse_features(action: &Action<'_>) -> Result<()> {
    match action {
        Action::SendMessage(message) => refuse_group(message),
        Action::SendMessageBatch(batch) => {
            batch.entries.iter().flat_map(|entries| entries.peek()).try_for_each(refuse_group)
        }
        Action::CreateQueue(input) => {
            refuse_fifo(input)?;
            input.attributes.iter().try_for_each(refuse_redrive)?;
            input.tags.iter().try_for_each(refuse_option_tags)
        }
        Action::SetQueueAttributes(input) => input.attributes.iter().try_for_each(refuse_redrive),
        Action::TagQueue(input) => input.tags.iter().try_for_each(refuse_option_tags),
        _ => Ok(()),
    }
}

pub(crate) fn dead_letter_queues() -> Error {
    unsupported("dead-letter queues, redrive policies or message move tasks")
}

fn refuse_group(message: &SendMessage<'_>) -> Result<()> {
    match message.message_group_id {
        Some(_) => Err(unsupported("MessageGroupId")),
        None => Ok(()),
    }
}

fn refuse_fifo(input: &CreateQueue<'_>) -> Result<()> {
    let named_fifo = input.queue_name.as_ref().is_some_and(|name| name.ends_with(".fifo"));
    if named_fifo && input.attributes.as_ref().is_some_and(|it| asks_for_fifo(it.0.peek())) {
        return Err(unsupported("FIFO queues"));
    }
    Ok(())
}

fn refuse_redrive(attributes: &QueueAttributes<'_>) -> Result<()> {
    let mut set = attributes.0.peek().iter().filter(|(_, value)| !value.is_empty());
    if set.any(|(name, _)| matches!(&**name, "RedrivePolicy" | "RedriveAllowPolicy")) {
        return Err(dead_letter_queues());
    }
    Ok(())
}

fn refuse_option_tags(tags: &Tags<'_>) -> Result<()> {
    if tags.0.peek().iter().any(|(key, _)| key.starts_with("ferryq:")) {
        return Err(unsupported("tags that start with \"ferryq:\""));
    }
    Ok(())
}

fn unsupported(feature: &str) -> Error {
    let message = format!("This version of ferryq does not support {feature}.");
    ErrorKind::UnsupportedOperation.with(message)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::input::from_json;

    #[test]
    fn a_request_that_depends_on_a_missing_feature_is_refused() {
        for action in [
            Action::SendMessage(from_json(json!({"MessageGroupId": "tenant"}))),
            Action::SendMessageBatch(from_json(json!({"Entries": [{}, {"MessageGroupId": "t"}]}))),
            Action::CreateQueue(from_json(
                json!({"QueueName": "q.fifo", "Attributes": {"FifoQueue": "True"}}),
            )),
            Action::CreateQueue(from_json(json!({"Attributes": {"RedriveAllowPolicy": "{}"}}))),
            Action::CreateQueue(from_json(json!({"tags": {"ferryq:partitions": "2"}}))),
            Action::SetQueueAttributes(from_json(json!({"Attributes": {"RedrivePolicy": "{}"}}))),
            Action::TagQueue(from_json(json!({"Tags": {"ferryq:partitions": "2"}}))),
        ] {
            let kind = refuse_features(&action).map_err(|error| error.kind);
            assert_eq!(kind, Err(ErrorKind::UnsupportedOperation), "{action:?}");
        }
    }

    #[test]
    fn removing_a_redrive_policy_needs_no_feature() {
        let input = from_json(json!({"Attributes": {"RedrivePolicy": ""}}));
        assert_eq!(refuse_features(&Action::SetQueueAttributes(input)), Ok(()));
    }
}
