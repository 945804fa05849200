#!/usr/bin/env bash
# Installs RabbitMQ 4 from conda-forge into a cache folder, once, and prints the value for RABBITMQ_PREFIX.
set -euo pipefail

prefix=${XDG_CACHE_HOME:-$HOME/.cache}/warren/rabbitmq-4
if [ ! -x "$prefix/lib/rabbitmq/sbin/rabbitmq-server" ]; then
    if ! installer=$(command -v micromamba || command -v mamba || command -v conda); then
        echo "rabbitmq4.sh: micromamba, mamba or conda is needed to install RabbitMQ 4" >&2
        exit 1
    fi
    echo "Installing RabbitMQ 4 in $prefix" >&2
    "$installer" create --quiet --yes --prefix "$prefix" --override-channels -c conda-forge 'rabbitmq-server=4.*' >&2
fi
echo "$prefix"
