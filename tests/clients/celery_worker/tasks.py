"""The Celery application. Its tasks write what they do to the file that JOURNAL names."""

import os
from pathlib import Path

from celery import Celery

app = Celery(broker=os.environ["BROKER_URL"])
app.conf.update(
    task_acks_late=True,
    broker_transport_options={"fetch_message_attributes": ["ALL"]},
)


@app.task
def record(text):
    with Path(os.environ["JOURNAL"]).open("a") as journal:
        journal.write(f"{text}\n")


@app.task(bind=True, autoretry_for=[OSError], default_retry_delay=1)
def fail_twice(self):
    record(f"attempt {self.request.retries}")
    if self.request.retries < 2:
        raise OSError("not yet")
