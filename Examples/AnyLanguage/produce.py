"""Publishes a job for each argument with pika, a client that knows nothing of Warren."""

import os
import sys
import uuid

import pika


def main(texts: list[str]) -> None:
    url = os.environ.get("WARREN_URL", "amqp://guest:guest@localhost")
    with pika.BlockingConnection(pika.URLParameters(url)) as connection:
        channel = connection.channel()
        # With confirms and `mandatory`, a publish raises unless the job is stored.
        channel.confirm_delivery()
        for text in texts:
            job_id = str(uuid.uuid4())
            properties = pika.BasicProperties(type="count-words", message_id=job_id, delivery_mode=2)
            channel.basic_publish("", "words", text.encode(), properties, mandatory=True)
    print(f"Published {len(texts)} jobs")


if __name__ == "__main__":
    main(sys.argv[1:])
