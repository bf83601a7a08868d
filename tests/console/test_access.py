"""Each step is authorized as the action that it amounts to, and a sign-in ends with its key."""

import scene
from playwright.sync_api import expect

import queues
from access.callers import queue_arn
from access.documents import allow, deny, document

LOOKING = ["sqs:Get*", "sqs:List*"]


def test_a_read_only_user_can_change_nothing(stranger, owner, sqs):
    jobs, dead = scene.with_dead_letters(sqs, ["hello"])
    sqs.tag_queue(QueueUrl=dead, Tags={"team": "shop"})
    console = stranger.sign_in(owner.new_user(allow([*LOOKING, "sqs:ReceiveMessage"])))
    before = scene.state(sqs)

    def assert_refused(button, fields=None):
        assert console.submit(button, fields).status == 403, (button, fields)
        expect(console.alert).to_contain_text("not authorized")

    confirmed = {"Type the queue's name to confirm": "jobs-dead"}
    console.open("/new")
    assert_refused("Create the queue", {"Name": "mine"})
    for tab, button, fields in [
        ("send", "Send the message", {"Body": "mine"}),
        ("settings", "Save", {"Visibility timeout": "1"}),
        ("tags", "Save", {"Value 1": "mine"}),
        ("tags", "Save", {"Key 1": ""}),
        ("policy", "Save", {"Access policy": document(allow(Principal="*"))}),
        ("redrive", "Start the redrive", {}),
        ("purge", "Purge the queue", confirmed),
        ("delete", "Delete the queue", confirmed),
    ]:
        console.open(f"/queues/jobs-dead/{tab}")
        assert_refused(button, fields)
    for verb in ("Redrive", "Delete"):
        console.open("/queues/jobs-dead/messages")
        console.choose("hello")
        console.submit(f"{verb} chosen…")
        assert_refused(f"{verb} 1 message")
    assert scene.state(sqs) == before

    for _ in range(20):
        queues.send(sqs, dead, ["more"] * 10)
    arns = {"SourceArn": queue_arn(dead), "DestinationArn": queue_arn(jobs)}
    task = sqs.start_message_move_task(**arns, MaxNumberOfMessagesPerSecond=1)
    console.open("/queues/jobs-dead/redrive")
    assert_refused("Cancel")
    (listed,) = sqs.list_message_move_tasks(SourceArn=queue_arn(dead))["Results"]
    assert listed["Status"] == "RUNNING"
    sqs.cancel_message_move_task(TaskHandle=task["TaskHandle"])


def test_reading_a_message_needs_the_right_to_receive(stranger, owner, sqs):
    queues.send(sqs, queues.create(sqs, "jobs"), ["confidential"])
    user = owner.new_user(allow("sqs:*"))
    console = stranger.sign_in(user, "/queues/jobs/messages")
    message = console.link("confidential").get_attribute("href").removeprefix("/console")

    owner.grant(user, allow("sqs:*"), deny("sqs:ReceiveMessage"))
    for path in ("/queues/jobs/messages", "/queues/jobs/messages?q=conf", message):
        response = console.open(path)
        assert response.status == 403
        assert "confidential" not in response.text()
        expect(console.alert).to_contain_text("sqs:ReceiveMessage")
    console.open("/queues/jobs")
    expect(console.fact("Visible")).to_have_text("1")


def test_deactivating_a_key_ends_its_sign_in(stranger, owner, sqs):
    url = queues.create(sqs, "jobs")
    user = owner.new_user(allow("sqs:*"))
    console = stranger.sign_in(user, "/queues/jobs/send")
    owner.iam.update_access_key(UserName=user.name, AccessKeyId=user.key_id, Status="Inactive")
    console.submit("Send the message", {"Body": "too late"})
    expect(console.alert).to_contain_text("no longer signed in")
    assert queues.counts(sqs, url) == [0, 0, 0]
    assert console.give_key(user).status == 403


def test_signing_out_ends_copies_of_the_cookie_too(console):
    console.open()
    copied = console.context.cookies()
    console.submit("Sign out")
    assert console.context.cookies() == []
    console.context.add_cookies(copied)
    console.open("/new")
    expect(console.heading).to_have_text("Sign in")
