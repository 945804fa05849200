#!/usr/bin/env bash
# Installs RabbitMQ 4 from conda-forge into a cache folder, once, and prints the value for RABBITMQ_PREFIX.
exec "$(dirname "$0")/conda.sh" rabbitmq-4 'rabbitmq-server=4.*'
