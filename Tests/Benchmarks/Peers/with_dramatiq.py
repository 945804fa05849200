"""An empty job for Dramatiq, which acks after the job. As a script, it publishes COUNT of them."""

import os
import sys

import dramatiq
from dramatiq.brokers.rabbitmq import RabbitmqBroker

dramatiq.set_broker(RabbitmqBroker(url=os.environ["WARREN_URL"]))


@dramatiq.actor(queue_name="dramatiq")
def note(id: int, text: str) -> None:
    pass


if __name__ == "__main__":
    for index in range(int(sys.argv[1])):
        note.send(index, "x" * 233)
    dramatiq.get_broker().close()
