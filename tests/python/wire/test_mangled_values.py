"""Seeded damage to the values that have a syntax of their own. None may be the server's fault."""

import base64
import json
import random

import pytest

from wire.client import redrive_policy, string

ROUNDS = 60
FRAGMENTS = [*'"{}[]:,\\/.-+eE0 *é𝄞', "null", "1e999999999999", "9" * 400, "[" * 3000, "\\ud800"]


def mangle(rng, text):
    for _ in range(rng.randint(1, 3)):
        start = rng.randrange(len(text) + 1)
        end = start + rng.choice([0, 1, 1, 8])
        insert = rng.choice(["", text[start:end] * 2, rng.choice(FRAGMENTS), rng.choice(FRAGMENTS)])
        text = text[:start] + insert + text[end:]
    return text


def policy(queue):
    statement = {
        "Sid": "one",
        "Effect": "Allow",
        "Principal": {"AWS": ["111122223333"]},
        "Action": "sqs:*",
        "Resource": queue.arn,
    }
    return json.dumps({"Version": "2012-10-17", "Statement": [statement]})


def set_attribute(name, valid):
    def request(queue, damage):
        return queue.request("SetQueueAttributes", Attributes={name: damage(valid(queue))})

    return request


def send_number(queue, damage):
    number = string(damage("-0012.3400e+17"), "Number")
    return queue.request("SendMessage", MessageBody="hello", MessageAttributes={"n": number})


def list_tasks(queue, damage):
    return queue.request("ListMessageMoveTasks", SourceArn=damage(queue.arn))


def cancel_task(queue, damage):
    task = json.dumps({"taskId": "0a1b2c3d-0000-4000-8000-000000000000", "sourceArn": queue.arn})
    handle = base64.b64encode(damage(task).encode()).decode()
    return queue.request("CancelMessageMoveTask", TaskHandle=handle)


def allow_policy(queue):
    return json.dumps({"redrivePermission": "byQueue", "sourceQueueArns": [queue.arn]})


REQUESTS = {
    "policy": set_attribute("Policy", policy),
    "redrive": set_attribute("RedrivePolicy", lambda queue: redrive_policy(queue.arn, 3)),
    "allow": set_attribute("RedriveAllowPolicy", allow_policy),
    "number": send_number,
    "arn": list_tasks,
    "task handle": cancel_task,
}


@pytest.mark.parametrize("kind", REQUESTS)
def test_a_mangled_value_is_accepted_or_refused(sqs, queue, kind):
    rng = random.Random(kind)
    requests = [REQUESTS[kind](queue, lambda text: mangle(rng, text)) for _ in range(ROUNDS)]
    statuses = {sqs.send(request).status for request in requests}
    assert 400 in statuses
    assert statuses <= {200, 400, 403, 404}

    # Whatever was accepted can be read back.
    assert queue.attributes("All")["QueueArn"] == queue.arn
    queue.take_all()
