//! Each action's parameters, as the API names them, borrowed from the request and not yet
//! checked. A codec fills them in through serde.

mod actions;
mod collections;
mod scalars;

pub use actions::{Action, Api};
pub use collections::{List, Map};
pub use scalars::{Blob, Integer, RawText, Text};
use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::{Error, Result};

/// Every member is optional here, so that a missing one gets its own error, not a codec's.
macro_rules! inputs {
    ($($(#[$doc:meta])* $name:ident { $($(#[$rename:meta])* $member:ident: $kind:ty,)* })*) => {$(
        $(#[$doc])*
        #[derive(Debug, Default, PartialEq, Deserialize)]
        #[serde(rename_all = "PascalCase", expecting = "Structure", bound = "'de: 'a")]
        pub struct $name<'a> {
            $($(#[$rename])* pub $member: Option<$kind>,)*
        }
    )*};
}

pub type Names<'a> = List<Text<'a>, 256>;
pub type QueueAttributes<'a> = Map<'a, Text<'a>, 64>;
pub type Tags<'a> = Map<'a, Text<'a>, 50>;
pub type MessageAttributes<'a> = Map<'a, AttributeValue<'a>, 10>;

inputs! {
    /// Also an entry of its batch, which has an `id` and no `queue_url`.
    SendMessage {
        id: Text<'a>,
        queue_url: Text<'a>,
        message_body: RawText<'a>,
        delay_seconds: Integer,
        message_attributes: MessageAttributes<'a>,
        message_system_attributes: MessageAttributes<'a>,
        message_group_id: Text<'a>,
        message_deduplication_id: Text<'a>,
    }
    AttributeValue {
        data_type: Text<'a>,
        string_value: RawText<'a>,
        binary_value: Blob,
        string_list_values: List<IgnoredAny, 0>,
        binary_list_values: List<IgnoredAny, 0>,
    }
    ReceiveMessage {
        queue_url: Text<'a>,
        max_number_of_messages: Integer,
        visibility_timeout: Integer,
        wait_time_seconds: Integer,
        attribute_names: Names<'a>,
        message_system_attribute_names: Names<'a>,
        message_attribute_names: Names<'a>,
        receive_request_attempt_id: Text<'a>,
    }
    /// Also an entry of its batch.
    DeleteMessage {
        id: Text<'a>,
        queue_url: Text<'a>,
        receipt_handle: Text<'a>,
    }
    /// Also an entry of its batch.
    ChangeMessageVisibility {
        id: Text<'a>,
        queue_url: Text<'a>,
        receipt_handle: Text<'a>,
        visibility_timeout: Integer,
    }
    CreateQueue {
        queue_name: Text<'a>,
        attributes: QueueAttributes<'a>,
        #[serde(rename = "tags")]
        tags: Tags<'a>,
    }
    GetQueueUrl {
        queue_name: Text<'a>,
        #[serde(rename = "QueueOwnerAWSAccountId")]
        owner_account_id: Text<'a>,
    }
    ListQueues {
        queue_name_prefix: Text<'a>,
        max_results: Integer,
        next_token: Text<'a>,
    }
    /// For the actions that take nothing but a queue.
    OnQueue {
        queue_url: Text<'a>,
    }
    GetQueueAttributes {
        queue_url: Text<'a>,
        attribute_names: Names<'a>,
    }
    SetQueueAttributes {
        queue_url: Text<'a>,
        attributes: QueueAttributes<'a>,
    }
    TagQueue {
        queue_url: Text<'a>,
        tags: Tags<'a>,
    }
    UntagQueue {
        queue_url: Text<'a>,
        tag_keys: Names<'a>,
    }
    AddPermission {
        queue_url: Text<'a>,
        label: Text<'a>,
        #[serde(rename = "AWSAccountIds")]
        account_ids: List<Text<'a>, 50>,
        actions: List<Text<'a>, 7>,
    }
    RemovePermission {
        queue_url: Text<'a>,
        label: Text<'a>,
    }
    ListDeadLetterSourceQueues {
        queue_url: Text<'a>,
        max_results: Integer,
        next_token: Text<'a>,
    }
    StartMessageMoveTask {
        source_arn: Text<'a>,
        destination_arn: Text<'a>,
        max_number_of_messages_per_second: Integer,
    }
    ListMessageMoveTasks {
        source_arn: Text<'a>,
        max_results: Integer,
    }
    CancelMessageMoveTask {
        task_handle: Text<'a>,
    }
    DescribeQueues {
        queue_url: Text<'a>,
        contains: Text<'a>,
        sort_by: Text<'a>,
        offset: Integer,
        max_results: Integer,
        with_history: bool,
    }
    PeekMessages {
        queue_url: Text<'a>,
        position: Text<'a>,
        state: Text<'a>,
        contains: Text<'a>,
        max_results: Integer,
        next_token: Text<'a>,
    }
    Chosen {
        queue_url: Text<'a>,
        positions: List<Text<'a>, 1000>,
        destination_arn: Text<'a>,
    }
    ImportMessages {
        queue_url: Text<'a>,
        entries: List<SendMessage<'a>, 1000>,
        dry_run: bool,
    }
    /// Also an entry of its batch.
    Publish {
        id: Text<'a>,
        topic_arn: Text<'a>,
        target_arn: Text<'a>,
        phone_number: Text<'a>,
        message: RawText<'a>,
        subject: Text<'a>,
        message_structure: Text<'a>,
        message_attributes: Map<'a, AttributeValue<'a>, 100>,
        message_group_id: Text<'a>,
        message_deduplication_id: Text<'a>,
    }
    PublishBatch {
        topic_arn: Text<'a>,
        publish_batch_request_entries: List<Publish<'a>, 10>,
    }
    /// The other actions of SNS share most of their parameters.
    Sns {
        name: Text<'a>,
        topic_arn: Text<'a>,
        resource_arn: Text<'a>,
        subscription_arn: Text<'a>,
        protocol: Text<'a>,
        endpoint: Text<'a>,
        attributes: QueueAttributes<'a>,
        attribute_name: Text<'a>,
        attribute_value: Text<'a>,
        tags: Tags<'a>,
        tag_keys: Names<'a>,
        next_token: Text<'a>,
        data_protection_policy: Text<'a>,
    }
    AssumeRole {
        role_arn: Text<'a>,
        role_session_name: Text<'a>,
        duration_seconds: Integer,
        external_id: Text<'a>,
        policy: Text<'a>,
        policy_arns: List<IgnoredAny, 0>,
        tags: List<IgnoredAny, 0>,
    }
    /// IAM's actions share most of their parameters.
    Iam {
        user_name: Text<'a>,
        role_name: Text<'a>,
        path: Text<'a>,
        path_prefix: Text<'a>,
        policy_name: Text<'a>,
        policy_document: Text<'a>,
        assume_role_policy_document: Text<'a>,
        permissions_boundary: Text<'a>,
        description: Text<'a>,
        access_key_id: Text<'a>,
        status: Text<'a>,
        marker: Text<'a>,
        max_items: Integer,
        max_session_duration: Integer,
        tags: Tags<'a>,
        tag_keys: Names<'a>,
    }
    CreateAccount {
        name: Text<'a>,
        account_id: Text<'a>,
    }
    CreateKey {
        alias: Text<'a>,
        key_id: Text<'a>,
    }
    OnKey {
        key_id: Text<'a>,
    }
    OnNode {
        node: Text<'a>,
    }
    OnBackup {
        cursor: Text<'a>,
    }
    OnRestore {
        restore_id: Text<'a>,
        part: Blob,
    }
}

#[derive(Debug, PartialEq, Deserialize)]
#[serde(rename_all = "PascalCase", expecting = "Structure")]
pub struct ConfigureCluster {
    pub replicas: Option<Integer>,
    pub rebuild_after_seconds: Option<Integer>,
    pub transfer_mib_per_second: Option<Integer>,
}

#[derive(Debug, PartialEq, Deserialize)]
#[serde(rename_all = "PascalCase", expecting = "Structure", bound = "'de: 'a, E: Deserialize<'de>")]
pub struct Batch<'a, E> {
    pub queue_url: Option<Text<'a>>,
    pub entries: Option<List<E, 10>>,
}

pub(crate) fn required<T>(parameter: &str, value: Option<T>) -> Result<T> {
    value.ok_or_else(|| Error::missing(parameter))
}

/// An input from the JSON that a client would send.
#[cfg(test)]
pub(crate) fn from_json<T: Deserialize<'static>>(json: serde_json::Value) -> T {
    serde_json::from_str(json.to_string().leak()).unwrap()
}

/// Whether a name asks for every attribute. Celery writes it in capitals.
pub(crate) fn means_all(name: &str) -> bool {
    matches!(name, "All" | "ALL")
}

/// The syntax of queue names, batch entry ids and permission labels.
pub(crate) fn is_identifier(text: &str) -> bool {
    (1..=80).contains(&text.len())
        && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'_'))
}
