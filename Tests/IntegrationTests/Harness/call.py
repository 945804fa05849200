"""Calls a job as RabbitMQ's tutorial does: call.py QUEUE BODY [direct]. It prints the reply's body."""

import os
import sys

import pika

channel = pika.BlockingConnection(pika.URLParameters(os.environ["WARREN_URL"])).channel()
replies = "amq.rabbitmq.reply-to" if sys.argv[3:] else channel.queue_declare("", exclusive=True).method.queue


def show(channel, method, properties, body):
    print(properties.correlation_id, body.decode())
    channel.stop_consuming()


channel.basic_consume(replies, show, auto_ack=True)
channel.basic_publish(
    "", sys.argv[1], sys.argv[2], pika.BasicProperties(reply_to=replies, correlation_id="c1")
)
channel.start_consuming()
