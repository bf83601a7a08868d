"""Steps that the tests of dead letters and of move tasks share."""

from nodes import eventually
from wire.client import Queue, redrive_policy


def source_of(dead: Queue, max_receives: int = 1, **options) -> Queue:
    create = dead.client.create_fifo if dead.is_fifo else dead.client.create
    return create(RedrivePolicy=redrive_policy(dead.arn, max_receives), **options)


def fail_all(source: Queue) -> None:
    """Receives like a consumer that always fails, until every message is a dead letter."""
    while source.receive(VisibilityTimeout=0):
        pass


def start_task(dead: Queue, **parameters) -> str:
    reply = dead.client.call("StartMessageMoveTask", SourceArn=dead.arn, **parameters)
    assert reply.keys() == {"TaskHandle"}
    return reply["TaskHandle"]


def tasks(dead: Queue, **parameters) -> list[dict]:
    reply = dead.client.call("ListMessageMoveTasks", SourceArn=dead.arn, **parameters)
    return reply.get("Results", [])


def ended_task(dead: Queue) -> dict:
    eventually("the task ends", lambda: tasks(dead)[0]["Status"] not in ("RUNNING", "CANCELLING"))
    return tasks(dead)[0]


def outcome(task: dict) -> tuple[str, int, int]:
    """The status, how many messages were moved, and how many were to be."""
    counts = (task[f"ApproximateNumberOfMessages{it}"] for it in ("Moved", "ToMove"))
    return (task["Status"], *counts)
