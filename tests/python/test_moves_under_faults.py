"""Nodes are killed and restarted while messages move between queues.

Clients use only the nodes that stay up, and do not retry, so any error fails the test.
"""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import pytest

import nodes
from queues import (
    arn,
    bodies,
    client,
    counts,
    create,
    drain,
    ended_task,
    leader_of,
    receive,
    redrive_policy,
    send,
)


@dataclass
class Queues:
    jobs: str
    dead: str


@pytest.fixture
def cluster():
    with nodes.cluster(3) as started:
        yield started


@pytest.fixture(
    params=[("", 1), ("", 4), (".fifo", 4)],
    ids=["one partition", "four partitions", "four FIFO partitions"],
)
def queues(cluster, request):
    suffix, partitions = request.param
    sqs = client(cluster[0])
    settings = {"tags": {"ferryq:partitions": str(partitions)}}
    if suffix:
        settings["DeduplicationScope"] = "messageGroup"
    dead = create(sqs, f"dead{suffix}", **settings)
    jobs = create(sqs, f"jobs{suffix}", RedrivePolicy=redrive_policy(dead), **settings)
    return Queues(jobs, dead)


def victims(cluster, *queue_names):
    """Each queue's leader at the time of asking, then any node that has been spared."""
    spared = list(cluster)
    for name in queue_names:
        leader = leader_of(cluster, name)
        spared = [node for node in spared if node is not leader]
        yield leader
    yield from spared


def survivors(cluster, victim):
    return [client(node) for node in cluster if node is not victim]


def send_ten(sqs, url, producer, batch):
    """Each producer takes turns at several groups. Texts sort in their group's send order."""
    group = f"{producer}-{batch % 8}"
    texts = [f"{group}/{batch:05}-{index}" for index in range(10)]
    send(sqs, url, texts, group)
    return texts


def assert_all_are_in(sqs, full, empty, sent):
    nodes.eventually(f"{empty} is empty", lambda: counts(sqs, empty) == [0, 0, 0])
    nodes.eventually(f"{full} has them all", lambda: counts(sqs, full)[0] >= len(sent))
    found = bodies(drain(sqs, full))
    assert sorted(found) == sorted(sent)
    if full.endswith(".fifo"):
        assert sorted(found, key=lambda text: text.partition("/")[0]) == sorted(sent)
    assert counts(sqs, full) == counts(sqs, empty) == [0, 0, 0]


def test_dead_lettering_loses_and_doubles_nothing(cluster, queues):
    sent, delivered = [], []
    stopping = threading.Event()

    def fail_a_batch(sqs):
        """What this receive delivers, the next one dead-letters."""
        messages = receive(sqs, queues.jobs, VisibilityTimeout=0)
        delivered.extend(bodies(messages))
        return messages

    def work(sqs, producer):
        for batch in range(10_000):
            if stopping.is_set():
                return
            sent.extend(send_ten(sqs, queues.jobs, producer, batch))
            fail_a_batch(sqs)

    def wait_for_more_dead_letters(sqs, workers):
        goal = counts(sqs, queues.dead)[0] + 100
        nodes.eventually(
            "more messages are dead-lettered",
            lambda: counts(sqs, queues.dead)[0] >= goal or any(it.done() for it in workers),
        )

    for turn, victim in enumerate(victims(cluster, "jobs", "dead")):
        clients = survivors(cluster, victim)
        stopping.clear()
        with ThreadPoolExecutor(4) as pool:
            workers = [pool.submit(work, sqs, f"{turn}-{it}") for it, sqs in enumerate(clients * 2)]
            try:
                wait_for_more_dead_letters(clients[0], workers)
                victim.kill()
                wait_for_more_dead_letters(clients[0], workers)
                victim.restart()
            finally:
                stopping.set()
        for worker in workers:
            worker.result()

    sqs = client(victim)
    nodes.eventually(
        "no message is left to fail",
        lambda: not fail_a_batch(sqs) and counts(sqs, queues.jobs) == [0, 0, 0],
    )
    assert len(delivered) == len(set(delivered)), "maxReceiveCount is 1"
    assert_all_are_in(sqs, queues.dead, queues.jobs, sent)


def test_a_move_task_completes_within_its_rate_limit(cluster, queues):
    total, per_second = 400, 20
    sqs = client(cluster[0])
    sent = [text for batch in range(total // 10) for text in send_ten(sqs, queues.dead, "p", batch)]
    started = time.monotonic()
    sqs.start_message_move_task(
        SourceArn=arn(queues.dead),
        DestinationArn=arn(queues.jobs),
        MaxNumberOfMessagesPerSecond=per_second,
    )

    def arrived(sqs):
        """Checks the limit at every look. The task may start with one second's worth."""
        count = counts(sqs, queues.jobs)[0]
        assert count <= per_second * (time.monotonic() - started + 1)
        return count

    def wait_for_arrivals(sqs, more):
        goal = min(arrived(sqs) + more, total)
        nodes.eventually(f"{goal} messages have moved", lambda: arrived(sqs) >= goal)

    arrived_at_kills = []
    for victim in victims(cluster, "dead", "jobs"):
        sqs, _ = survivors(cluster, victim)
        wait_for_arrivals(sqs, 1)
        victim.kill()
        arrived_at_kills.append(arrived(sqs))
        wait_for_arrivals(sqs, per_second)
        victim.restart()
    assert arrived_at_kills[0] < total, "no kill interrupted the task"

    sqs = client(victim)
    while arrived(sqs) < total:
        wait_for_arrivals(sqs, per_second)
    task = ended_task(sqs, queues.dead)
    assert (task["Status"], task["ApproximateNumberOfMessagesMoved"]) == ("COMPLETED", total)
    assert_all_are_in(sqs, queues.jobs, queues.dead, sent)
