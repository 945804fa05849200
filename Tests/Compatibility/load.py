"""Loads a fixture into the broker at WARREN_URL, with none of Warren's code: load.py FILE."""

import json
import os
import sys
from pathlib import Path

import pika

fixture = json.loads(Path(sys.argv[1]).read_text())
with pika.BlockingConnection(pika.URLParameters(os.environ["WARREN_URL"])) as connection:
    channel = connection.channel()
    channel.confirm_delivery()
    for exchange in fixture["exchanges"]:
        channel.exchange_declare(durable=True, **exchange)
    for queue in fixture["queues"]:
        channel.queue_declare(durable=True, **queue)
    for binding in fixture["bindings"]:
        channel.queue_bind(**binding)
    for message in fixture["messages"]:
        properties = pika.BasicProperties(**message["properties"])
        channel.basic_publish(message["exchange"], message["routing_key"], message["body"], properties, True)
    # A worker held the first message of each of these queues when it died.
    for queue in fixture.get("redelivered", []):
        channel.basic_get(queue)
