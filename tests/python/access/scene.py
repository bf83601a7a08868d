"""One of everything in the first account, and a valid request for every action on it."""

import re
from pathlib import Path

from access.callers import queue_arn, unique
from access.documents import allow, document, trust
from queues import create, receive, redrive_policy, send

ACTION_TABLE = Path(__file__).parents[3] / "crates/service/src/input/actions.rs"
SIGNING_NAMES = {
    "Sqs": "sqs",
    "Extra": "sqs",
    "Sns": "sns",
    "Sts": "sts",
    "Iam": "iam",
    "Admin": "ferryq",
}

# At one a second, enough to keep a move task running for longer than any test.
SLOW_MESSAGES = 200
TAGS = [{"Key": "old", "Value": "1"}]
# Past authorization, a cluster of three that is in use refuses these.
IN_CONFLICT = {
    f"ferryq:{action}" for action in ("DrainNode", "RemoveNode", "StartRestore", "SendRestorePart")
}
# ferryq adds these to SQS, in JSON only. Each goes by the permission of an action of Amazon's.
EXTRA = {
    "sqs:DescribeQueues": "sqs:GetQueueAttributes",
    "sqs:PeekMessages": "sqs:ReceiveMessage",
    "sqs:DiscardMessages": "sqs:DeleteMessage",
    "sqs:RedriveMessages": "sqs:StartMessageMoveTask",
    "sqs:ImportMessages": "sqs:SendMessage",
}


def served_actions():
    """As `sqs:SendMessage`, from the table that the server is compiled from."""
    table = re.search(
        r"^actions! \{$(.*?)^\}$", ACTION_TABLE.read_text(), re.MULTILINE | re.DOTALL
    )[1]
    return {
        f"{SIGNING_NAMES[api]}:{action}"
        for api, actions in re.findall(r"(\w+) \{(.*?)\}", table, re.DOTALL)
        for action in re.findall(r"(\w+)\(", actions)
    }


class Scene:
    """Each of `requests` succeeds once, if they are made in order, or is `IN_CONFLICT`."""

    def __init__(self, root):
        self._root = root
        self.prefix = unique("scene")
        by_api = {
            "sqs": self._queue_requests() | self._move_requests(),
            "sns": self._topic_requests(),
            "iam": self._user_requests() | self._role_requests(),
            "ferryq": self._admin_requests() | self._cluster_requests(),
        }
        role = root.new_role(trust(root.arn))
        assume = {"RoleArn": role["Arn"], "RoleSessionName": "walk"}
        by_api["sts"] = {"GetCallerIdentity": {}, "AssumeRole": assume}
        self.requests = {
            f"{api}:{action}": parameters
            for api, requests in by_api.items()
            for action, parameters in requests.items()
        }

    def _queue_requests(self):
        sqs, account = self._root.sqs, self._root.account
        name = f"{self.prefix}-jobs"
        self._jobs = create(sqs, name, tags={"old": "1"}, VisibilityTimeout="3600")
        queue = {"QueueUrl": self._jobs}
        permission = {"AWSAccountIds": ["111122223333"], "Actions": ["SendMessage"]}
        sqs.add_permission(**queue, Label="old", **permission)
        send(sqs, self._jobs, list("abcdefg"))
        handles = [{"ReceiptHandle": it["ReceiptHandle"]} for it in receive(sqs, self._jobs, 4)]
        message, show = {"MessageBody": "hello"}, {"VisibilityTimeout": 0}
        visible = self._root.call("PeekMessages", **queue, State="visible")["Messages"]
        chosen = [queue | {"Positions": [it["Position"]]} for it in visible]
        elsewhere = {"DestinationArn": queue_arn(create(sqs, f"{self.prefix}-elsewhere"))}

        def batch(entry):
            return queue | {"Entries": [{"Id": "only", **entry}]}

        return {
            "DescribeQueues": queue,
            "PeekMessages": queue,
            "DiscardMessages": chosen[0],
            "RedriveMessages": chosen[1] | elsewhere,
            "ImportMessages": queue | {"Entries": [message]},
            "SendMessage": queue | message,
            "SendMessageBatch": batch(message),
            "ReceiveMessage": queue,
            "DeleteMessage": queue | handles[0],
            "DeleteMessageBatch": batch(handles[1]),
            "ChangeMessageVisibility": queue | handles[2] | show,
            "ChangeMessageVisibilityBatch": batch(handles[3] | show),
            "CreateQueue": {"QueueName": f"{self.prefix}-new"},
            "GetQueueUrl": {"QueueName": name, "QueueOwnerAWSAccountId": account},
            "ListQueues": {},
            "GetQueueAttributes": queue | {"AttributeNames": ["All"]},
            "SetQueueAttributes": queue | {"Attributes": {"DelaySeconds": "5"}},
            "TagQueue": queue | {"Tags": {"new": "2"}},
            "UntagQueue": queue | {"TagKeys": ["old"]},
            "ListQueueTags": queue,
            "AddPermission": queue | permission | {"Label": "new"},
            "RemovePermission": queue | {"Label": "old"},
            "PurgeQueue": queue,
            "DeleteQueue": queue,
        }

    def _move_requests(self):
        sqs = self._root.sqs
        idle, busy = self._dead = [create(sqs, f"{self.prefix}-{it}") for it in ("idle", "busy")]
        for dead in self._dead:
            source = create(sqs, unique(self.prefix), RedrivePolicy=redrive_policy(dead))
        for _ in range(SLOW_MESSAGES // 10):
            send(sqs, busy, ["slow"] * 10)
        to_source = {"DestinationArn": queue_arn(source)}
        task = sqs.start_message_move_task(
            SourceArn=queue_arn(busy), MaxNumberOfMessagesPerSecond=1, **to_source
        )
        return {
            "ListDeadLetterSourceQueues": {"QueueUrl": idle},
            "StartMessageMoveTask": {"SourceArn": queue_arn(idle)} | to_source,
            "ListMessageMoveTasks": {"SourceArn": queue_arn(busy)},
            "CancelMessageMoveTask": {"TaskHandle": task["TaskHandle"]},
        }

    def _topic_requests(self):
        sns = self._root.sns
        arn = self._topic = sns.create_topic(Name=f"{self.prefix}-news", Tags=TAGS)["TopicArn"]
        topic, resource, message = {"TopicArn": arn}, {"ResourceArn": arn}, {"Message": "hello"}

        def to(url):
            return topic | {"Protocol": "sqs", "Endpoint": queue_arn(url)}

        def setting(name):
            return {"AttributeName": name, "AttributeValue": "true"}

        self._inbox = create(self._root.sqs, f"{self.prefix}-inbox")
        subscribed = sns.subscribe(**to(self._inbox))["SubscriptionArn"]
        subscription = self._subscription = {"SubscriptionArn": subscribed}
        return {
            "Publish": topic | message,
            "PublishBatch": topic | {"PublishBatchRequestEntries": [{"Id": "only", **message}]},
            "CreateTopic": {"Name": f"{self.prefix}-new"},
            "ListTopics": {},
            "GetTopicAttributes": topic,
            "SetTopicAttributes": topic | setting("DisplayName"),
            "TagResource": resource | {"Tags": [{"Key": "new", "Value": "2"}]},
            "UntagResource": resource | {"TagKeys": ["old"]},
            "ListTagsForResource": resource,
            "Subscribe": to(self._dead[0]),
            "ListSubscriptions": {},
            "ListSubscriptionsByTopic": topic,
            "GetSubscriptionAttributes": subscription,
            "SetSubscriptionAttributes": subscription | setting("RawMessageDelivery"),
            "Unsubscribe": subscription,
            "DeleteTopic": topic,
        }

    def _entity_requests(self, kind, entity):
        """Those that users and roles have in common, deletion aside."""
        policy = {"PolicyDocument": document(allow("sqs:ListQueues"))}
        return {
            f"Get{kind}": entity,
            f"List{kind}s": {},
            f"Tag{kind}": entity | {"Tags": [{"Key": "new", "Value": "2"}]},
            f"Untag{kind}": entity | {"TagKeys": ["old"]},
            f"List{kind}Tags": entity,
            f"Get{kind}Policy": entity | {"PolicyName": "main"},
            f"Put{kind}Policy": entity | policy | {"PolicyName": "main"},
            f"List{kind}Policies": entity,
            f"Delete{kind}Policy": entity | {"PolicyName": "main"},
            f"ListAttached{kind}Policies": entity,
        }

    def _user_requests(self):
        created = self._root.new_user(allow("sqs:GetQueueUrl"), Tags=TAGS)
        user = self._user = {"UserName": created.name}
        key, bare = {"AccessKeyId": created.key_id}, {"UserName": f"{self.prefix}-bare"}
        self._root.iam.create_user(**bare)
        return self._entity_requests("User", user) | {
            "CreateUser": {"UserName": f"{self.prefix}-new"},
            "DeleteUser": bare,
            "ListGroupsForUser": user,
            "CreateAccessKey": user,
            "GetAccessKeyLastUsed": key,
            "ListAccessKeys": user,
            "UpdateAccessKey": user | key | {"Status": "Inactive"},
            "DeleteAccessKey": user | key,
        }

    def _role_requests(self):
        root = self._root
        created = root.new_role(trust(root.arn), allow("sqs:GetQueueUrl"), Tags=TAGS)
        role = self._role = {"RoleName": created["RoleName"]}
        trusting = document(trust("111122223333"))
        return self._entity_requests("Role", role) | {
            "CreateRole": {"RoleName": f"{self.prefix}-new", "AssumeRolePolicyDocument": trusting},
            "UpdateRole": role | {"Description": "changed"},
            "UpdateRoleDescription": role | {"Description": "changed again"},
            "UpdateAssumeRolePolicy": role | {"PolicyDocument": trusting},
            "ListInstanceProfilesForRole": role,
            "DeleteRole": {"RoleName": root.new_role(trust(root.arn))["RoleName"]},
        }

    def _admin_requests(self):
        on, off = ({"KeyId": self._root.administer("CreateKey")["KeyId"]} for _ in range(2))
        self._root.administer("DisableKey", **off)
        return {
            "CreateAccount": {},
            "ListAccounts": {},
            "CreateKey": {},
            "ListKeys": {},
            "RotateKey": on,
            "DisableKey": on,
            "EnableKey": off,
        }

    def _cluster_requests(self):
        administer = self._root.administer
        status = administer("DescribeCluster")
        node = {"Node": status["Nodes"][0]["NodeId"]}
        backup = self._backup = {"Cursor": administer("StartBackup")["Cursors"][0]}
        part = {"Part": administer("GetBackupPart", **backup)["Part"]}
        restore = {"RestoreId": "1"}
        return {
            "DescribeCluster": {},
            "ConfigureCluster": {"RebuildAfterSeconds": status["RebuildAfterSeconds"] + 1},
            "DrainNode": node,
            "UndrainNode": node,
            "RemoveNode": node,
            "StartBackup": {},
            "GetBackupPart": backup,
            "EndBackup": backup,
            "StartRestore": part,
            "SendRestorePart": restore | part,
            "EndRestore": restore,
        }

    def state(self):
        """All that any of the requests could change."""
        root, sqs, sns, iam = self._root, self._root.sqs, self._root.sns, self._root.iam
        tasks = [sqs.list_message_move_tasks(SourceArn=queue_arn(url)) for url in self._dead]
        replies = [
            sqs.list_queues(),
            sqs.list_queue_tags(QueueUrl=self._jobs),
            sns.list_topics(),
            sns.get_topic_attributes(TopicArn=self._topic),
            sns.list_tags_for_resource(ResourceArn=self._topic),
            sns.get_subscription_attributes(**self._subscription),
            iam.list_users(MaxItems=1000),
            iam.list_roles(MaxItems=1000),
            iam.get_user(**self._user),
            iam.get_role(**self._role),
            iam.list_access_keys(**self._user),
            iam.get_user_policy(**self._user, PolicyName="main"),
            iam.get_role_policy(**self._role, PolicyName="main"),
        ]
        return [
            *(reply | {"ResponseMetadata": None} for reply in replies),
            root.attributes(self._jobs),
            root.attributes(self._inbox),
            [[task["Status"] for task in reply.get("Results", [])] for reply in tasks],
            root.administer("ListAccounts"),
            root.administer("ListKeys"),
            root.administer("DescribeCluster")["RebuildAfterSeconds"],
            root.administer("GetBackupPart", **self._backup),
        ]
