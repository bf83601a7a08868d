"""How a trigger starts, limits and ends its runtimes, and what it lets them know."""

import os
import signal
import subprocess
import sys

import pytest
from triggers import AWSLAMBDARIC, PUPPET, await_empty, await_end

import nodes
import queues
from commands import ROOT_KEY

NOBODY = 65534
# A trigger hides a batch for at least this long at a time.
LEAST_HIDDEN_SECONDS = 9


def test_a_message_stays_hidden_while_its_handler_runs(sqs, queue, start, function):
    queues.send(sqs, queue, ["slow"])
    start(queue, "--max-concurrency=1", "--timeout=900")
    call = function.next_call()
    assert queues.receive(sqs, queue, WaitTimeSeconds=LEAST_HIDDEN_SECONDS + 2) == []
    call.answer()
    await_empty(sqs, queue)


def test_concurrency_reaches_its_limit_and_stays_there(sqs, queue, start, function):
    texts = list("0123456789")
    queues.send(sqs, queue, texts)
    start(queue, "--batch-size=1", "--max-concurrency=3")
    calls = [function.next_call() for _ in range(3)]
    for oldest, waiting in enumerate(range(7, 0, -1)):
        assert queues.counts(sqs, queue) == [waiting, 3, 0]
        calls[oldest].answer()
        calls.append(function.next_call())
    for call in calls[-3:]:
        call.answer()
    await_empty(sqs, queue)
    assert sorted(body for call in calls for body in call.bodies) == texts
    # A runtime takes one event at a time.
    assert len({call.pid for call in calls}) == 3


def test_sigterm_finishes_the_batch_in_hand_and_takes_no_other(sqs, queue, start, function):
    queues.send(sqs, queue, ["in hand", "waiting"])
    trigger = start(queue, "--batch-size=1", "--max-concurrency=1")
    call = function.next_call()
    trigger.process.terminate()
    trigger.await_log("Finishing the batches in hand")
    call.answer()
    assert trigger.exit_code() == 0
    await_end(call.pid)
    (left,) = queues.drain(sqs, queue)
    assert (left["Body"], left["Attributes"]["ApproximateReceiveCount"]) == ("waiting", "1")
    assert queues.counts(sqs, queue) == [0, 0, 0]


def test_a_second_signal_stops_at_once(sqs, queue, start, function):
    queues.send(sqs, queue, ["in hand"])
    trigger = start(queue, "--timeout=900")
    call = function.next_call()
    trigger.process.terminate()
    trigger.await_log("Finishing the batches in hand")
    trigger.process.terminate()
    assert trigger.exit_code() == 1
    await_end(call.pid)
    assert sum(queues.counts(sqs, queue)) == 1


def test_sigkill_of_a_handler_loses_nothing(sqs, queue, start, function):
    queues.send(sqs, queue, ["a", "b"])
    start(queue, "--max-concurrency=1")
    os.kill(function.next_call().pid, signal.SIGKILL)
    again = function.next_call()
    assert (sorted(again.bodies), again.receives) == (["a", "b"], [2, 2])
    again.answer()
    await_empty(sqs, queue)


def test_sigkill_of_the_trigger_loses_nothing_and_leaves_no_runtime(sqs, queue, start, function):
    queues.send(sqs, queue, ["idle"])
    wrapper_without_exec = ["sh", "-c", '"$@"; exit', "sh", *PUPPET]
    trigger = start(queue, "--max-concurrency=2", program=wrapper_without_exec)
    idle = function.next_call()
    queues.send(sqs, queue, ["busy"])
    busy = function.next_call()
    idle.answer()
    nodes.eventually("the first is deleted", lambda: queues.counts(sqs, queue) == [0, 1, 0])
    trigger.process.kill()

    start(queue)
    again = function.next_call()
    assert (again.bodies, again.receives) == (["busy"], [2])
    again.answer()
    await_empty(sqs, queue)
    await_end(idle.pid)
    await_end(busy.pid)


def test_a_handler_that_cannot_be_imported_uses_up_no_receive(sqs, queue, start):
    queues.send(sqs, queue, ["untouched"])
    trigger = start(queue, program=[*AWSLAMBDARIC, "missing.handler"])
    assert trigger.exit_code() == 1
    assert "No module named 'missing'" in trigger.log()
    (message,) = queues.receive(sqs, queue)
    assert message["Attributes"]["ApproximateReceiveCount"] == "1"


def key_found_with(variables):
    """The id of the key that boto3 would sign with. It makes no client, and calls nobody."""
    assert variables["AWS_EC2_METADATA_DISABLED"] == "true"
    code = "import boto3; key = boto3.Session().get_credentials(); print(key and key.access_key)"
    return subprocess.check_output([sys.executable, "-c", code], env=variables, text=True).strip()


def write_default_profile(home, key_id, secret):
    (home / ".aws").mkdir()
    profile = f"[default]\naws_access_key_id = {key_id}\naws_secret_access_key = {secret}\n"
    (home / ".aws/credentials").write_text(profile)


@pytest.mark.parametrize("is_passed", [False, True], ids=["kept", "passed"])
@pytest.mark.parametrize("key", [ROOT_KEY, {}], ids=["variables", "default profile"])
def test_the_connection_is_inherited_only_on_request(
    node, sqs, queue, start, function, tmp_path, key, is_passed
):
    if not key:
        write_default_profile(tmp_path, nodes.KEY_ID, nodes.KEY_SECRET)
    queues.send(sqs, queue, ["hello"])
    flags = ["--env", "ADDED=1"] + ["--pass-connection"] * is_passed
    start(queue, *flags, variables=key | {"FERRYQ_CLUSTER_SECRET": "secret", "ORDINARY": "2"})
    seen = function.next_call().variables

    assert (seen["ADDED"], seen["ORDINARY"], seen["AWS_REGION"]) == ("1", "2", "us-east-1")
    assert "FERRYQ_CLUSTER_SECRET" not in seen
    endpoints = {name for name, value in seen.items() if node.address in value}
    assert endpoints == ({"AWS_ENDPOINT_URL_SQS", "AWS_ENDPOINT_URL_SNS"} if is_passed else set())
    assert (nodes.KEY_SECRET in seen.values()) == is_passed
    assert key_found_with(seen) == (nodes.KEY_ID if is_passed else "None")


def test_a_profile_with_another_key_is_left_to_the_handler(sqs, queue, start, function, tmp_path):
    write_default_profile(tmp_path, "ANOTHERKEY", "another-secret")
    queues.send(sqs, queue, ["hello"])
    start(queue)
    assert key_found_with(function.next_call().variables) == "ANOTHERKEY"


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as another user")
@pytest.mark.parametrize("is_open", [False, True], ids=["by default", "--any-local-user"])
def test_the_runtimes_port_refuses_another_user(sqs, queue, start, function, is_open):
    queues.send(sqs, queue, ["private"])
    trigger = start(queue, *["--any-local-user"] * is_open)
    address = function.next_call().variables["AWS_LAMBDA_RUNTIME_API"]
    assert address.startswith("127.0.0.1:")

    def is_answered(user):
        # Unlike this Python, bash is sure to be where any user can run it.
        script = r'exec 3<>"/dev/tcp/${1/://}"; printf "GET / HTTP/1.0\r\n\r\n" >&3; cat <&3'
        command = ["bash", "-c", script, "bash", address]
        options = {"capture_output": True, "timeout": nodes.PATIENCE_SECONDS, "cwd": "/"}
        return b" 404 " in subprocess.run(command, user=user, check=False, **options).stdout

    assert is_answered(0)
    assert is_answered(NOBODY) == is_open
    assert ("Refused a runtime" in trigger.log()) != is_open
