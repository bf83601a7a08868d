//! Every action, by API, with the struct of its parameters.

use serde::de::IgnoredAny;
use serde::{Deserialize, Deserializer};

use super::*;

/// The APIs that share the endpoint.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Api {
    Sqs,
    /// What ferryq adds to SQS. Each action is authorized as the one of SQS that it amounts to.
    Extra,
    Sns,
    /// It has no action here, but a policy can name one.
    S3,
    Sts,
    Iam,
    /// The administration of the cluster.
    Admin,
}

impl Api {
    /// Also the prefix of its actions in a policy.
    pub(crate) fn signing_name(self) -> &'static str {
        match self {
            Self::Sqs | Self::Extra => "sqs",
            Self::Sns => "sns",
            Self::S3 => "s3",
            Self::Sts => "sts",
            Self::Iam => "iam",
            Self::Admin => "ferryq",
        }
    }
}

macro_rules! actions {
    ($($api:ident { $($action:ident($input:ty),)* })*) => {
        #[derive(Debug, PartialEq)]
        pub enum Action<'a> {
            $($($action($input),)*)*
        }

        impl Api {
            pub fn action_names(self) -> &'static [&'static str] {
                match self {
                    $(Self::$api => &[$(stringify!($action),)*],)*
                    Self::S3 => &[],
                }
            }
        }

        impl<'a> Action<'a> {
            /// Reads the action called `name`, if there is one.
            pub fn read<D>(name: &str, input: D) -> Result<Option<Self>, D::Error>
            where
                D: Deserializer<'a>,
            {
                Ok(Some(match name {
                    $($(stringify!($action) => Self::$action(Deserialize::deserialize(input)?),)*)*
                    _ => return Ok(None),
                }))
            }

            pub fn name(&self) -> &'static str {
                match self {
                    $($(Self::$action(_) => stringify!($action),)*)*
                }
            }

            pub fn api(&self) -> Api {
                match self {
                    $($(Self::$action(_))|* => Api::$api,)*
                }
            }
        }
    };
}

actions! {
    Sqs {
        SendMessage(SendMessage<'a>),
        SendMessageBatch(Batch<'a, SendMessage<'a>>),
        ReceiveMessage(ReceiveMessage<'a>),
        DeleteMessage(DeleteMessage<'a>),
        DeleteMessageBatch(Batch<'a, DeleteMessage<'a>>),
        ChangeMessageVisibility(ChangeMessageVisibility<'a>),
        ChangeMessageVisibilityBatch(Batch<'a, ChangeMessageVisibility<'a>>),
        CreateQueue(CreateQueue<'a>),
        GetQueueUrl(GetQueueUrl<'a>),
        ListQueues(ListQueues<'a>),
        PurgeQueue(OnQueue<'a>),
        DeleteQueue(OnQueue<'a>),
        GetQueueAttributes(GetQueueAttributes<'a>),
        SetQueueAttributes(SetQueueAttributes<'a>),
        TagQueue(TagQueue<'a>),
        UntagQueue(UntagQueue<'a>),
        ListQueueTags(OnQueue<'a>),
        AddPermission(AddPermission<'a>),
        RemovePermission(RemovePermission<'a>),
        ListDeadLetterSourceQueues(ListDeadLetterSourceQueues<'a>),
        StartMessageMoveTask(StartMessageMoveTask<'a>),
        ListMessageMoveTasks(ListMessageMoveTasks<'a>),
        CancelMessageMoveTask(CancelMessageMoveTask<'a>),
    }
    Extra {
        DescribeQueues(DescribeQueues<'a>),
        PeekMessages(PeekMessages<'a>),
        DiscardMessages(Chosen<'a>),
        RedriveMessages(Chosen<'a>),
        ImportMessages(ImportMessages<'a>),
    }
    Sns {
        Publish(Box<Publish<'a>>),
        PublishBatch(PublishBatch<'a>),
        CreateTopic(Box<Sns<'a>>),
        ListTopics(Box<Sns<'a>>),
        DeleteTopic(Box<Sns<'a>>),
        GetTopicAttributes(Box<Sns<'a>>),
        SetTopicAttributes(Box<Sns<'a>>),
        TagResource(Box<Sns<'a>>),
        UntagResource(Box<Sns<'a>>),
        ListTagsForResource(Box<Sns<'a>>),
        Subscribe(Box<Sns<'a>>),
        Unsubscribe(Box<Sns<'a>>),
        ListSubscriptions(Box<Sns<'a>>),
        ListSubscriptionsByTopic(Box<Sns<'a>>),
        GetSubscriptionAttributes(Box<Sns<'a>>),
        SetSubscriptionAttributes(Box<Sns<'a>>),
    }
    Sts {
        GetCallerIdentity(IgnoredAny),
        AssumeRole(AssumeRole<'a>),
    }
    Iam {
        CreateUser(Box<Iam<'a>>),
        GetUser(Box<Iam<'a>>),
        ListUsers(Box<Iam<'a>>),
        DeleteUser(Box<Iam<'a>>),
        TagUser(Box<Iam<'a>>),
        UntagUser(Box<Iam<'a>>),
        ListUserTags(Box<Iam<'a>>),
        PutUserPolicy(Box<Iam<'a>>),
        GetUserPolicy(Box<Iam<'a>>),
        ListUserPolicies(Box<Iam<'a>>),
        DeleteUserPolicy(Box<Iam<'a>>),
        ListAttachedUserPolicies(Box<Iam<'a>>),
        ListGroupsForUser(Box<Iam<'a>>),
        CreateAccessKey(Box<Iam<'a>>),
        GetAccessKeyLastUsed(Box<Iam<'a>>),
        ListAccessKeys(Box<Iam<'a>>),
        UpdateAccessKey(Box<Iam<'a>>),
        DeleteAccessKey(Box<Iam<'a>>),
        CreateRole(Box<Iam<'a>>),
        GetRole(Box<Iam<'a>>),
        ListRoles(Box<Iam<'a>>),
        UpdateRole(Box<Iam<'a>>),
        UpdateRoleDescription(Box<Iam<'a>>),
        UpdateAssumeRolePolicy(Box<Iam<'a>>),
        DeleteRole(Box<Iam<'a>>),
        TagRole(Box<Iam<'a>>),
        UntagRole(Box<Iam<'a>>),
        ListRoleTags(Box<Iam<'a>>),
        PutRolePolicy(Box<Iam<'a>>),
        GetRolePolicy(Box<Iam<'a>>),
        ListRolePolicies(Box<Iam<'a>>),
        DeleteRolePolicy(Box<Iam<'a>>),
        ListAttachedRolePolicies(Box<Iam<'a>>),
        ListInstanceProfilesForRole(Box<Iam<'a>>),
    }
    Admin {
        CreateAccount(CreateAccount<'a>),
        ListAccounts(IgnoredAny),
        CreateKey(CreateKey<'a>),
        ListKeys(IgnoredAny),
        DisableKey(OnKey<'a>),
        EnableKey(OnKey<'a>),
        RotateKey(OnKey<'a>),
        DescribeCluster(IgnoredAny),
        ConfigureCluster(ConfigureCluster),
        DrainNode(OnNode<'a>),
        UndrainNode(OnNode<'a>),
        RemoveNode(OnNode<'a>),
        StartBackup(IgnoredAny),
        GetBackupPart(OnBackup<'a>),
        EndBackup(OnBackup<'a>),
        StartRestore(OnRestore<'a>),
        SendRestorePart(OnRestore<'a>),
        EndRestore(OnRestore<'a>),
    }
}
