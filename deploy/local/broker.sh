#!/usr/bin/env bash
# A private RabbitMQ on loopback, with all its state in one folder.
#
#   broker.sh start DIR        start it, or start it again on the same ports, and print its URL
#   broker.sh join DIR FIRST   start a new one as a node in the cluster of the broker in FIRST
#   broker.sh stop DIR         stop it cleanly
#   broker.sh kill DIR         end it with SIGKILL
#   broker.sh ctl DIR ARG...   run rabbitmqctl on it
#   broker.sh eval DIR EXPR    evaluate an Erlang expression in it, much sooner than ctl would
#
# RABBITMQ_PREFIX names a conda environment whose RabbitMQ to use in place of the system's.
# DIR/extra.conf, if it exists, is added to the configuration; @TLS_PORT@ in it becomes a free port.
set -euo pipefail

fail() {
    echo "broker.sh: $*" >&2
    exit 1
}

[ $# -ge 2 ] || fail "usage: broker.sh start|join|stop|kill|ctl|eval DIR [ARG...]"
action=$1
mkdir -p "$2"
dir=$(cd "$2" && pwd)
shift 2

is_listening() { (exec 3<>"/dev/tcp/127.0.0.1/$1") 2>/dev/null; }

# Four ports in a row, below the range that outgoing connections take theirs from.
free_ports() {
    local first
    while true; do
        first=$((20000 + RANDOM % 2500 * 4))
        if ! { is_listening $first || is_listening $((first + 1)) || is_listening $((first + 2)) ||
            is_listening $((first + 3)); }; then
            echo $first
            return
        fi
    done
}

if [ ! -f "$dir/port" ]; then
    case $action in
    start)
        ln -sfn . "$dir/first"
        echo "${RABBITMQ_PREFIX:-}" >"$dir/prefix"
        (umask 077 && od -An -N16 -tx1 /dev/urandom | tr -d ' \n' >"$dir/.erlang.cookie")
        ;;
    join)
        [ -f "${1:-}/port" ] || fail "name the folder of a broker to join"
        ln -sfn "$(cd "$1/first" && pwd -P)" "$dir/first"
        cp -p "$dir/first/.erlang.cookie" "$dir"
        ;;
    *) fail "no broker was started in $dir" ;;
    esac
    free_ports >"$dir/port"
    echo "$dir" >>"$dir/first/members"
fi
# The nodes of a cluster find each other through the first one's epmd.
first=$dir/first
port=$(<"$dir/port")
prefix=$(<"$first/prefix")

# The scripts on a Debian PATH would switch to the rabbitmq user and the system's folders.
if [ -n "$prefix" ]; then
    PATH=$prefix/lib/rabbitmq/sbin:$prefix/bin:$PATH
else
    PATH=/usr/lib/rabbitmq/bin:$PATH
fi
export HOME=$dir LC_ALL=C.UTF-8
export ERL_EPMD_ADDRESS=127.0.0.1 ERL_EPMD_PORT=$(($(<"$first/port") + 1)) RABBITMQ_DIST_PORT=$((port + 2))
export RABBITMQ_NODENAME=warren$port@localhost RABBITMQ_PID_FILE=$dir/own.pid
export RABBITMQ_CONF_ENV_FILE=$dir/rabbitmq-env.conf RABBITMQ_CONFIG_FILE=$dir/rabbitmq.conf
export RABBITMQ_ADVANCED_CONFIG_FILE=$dir/advanced.config RABBITMQ_ENABLED_PLUGINS_FILE=$dir/enabled_plugins
export RABBITMQ_MNESIA_BASE=$dir/data RABBITMQ_LOG_BASE=$dir/log
export RABBITMQ_CTL_ERL_ARGS="-kernel inet_dist_use_interface {127,0,0,1}"

evaluate() {
    local erl_call
    erl_call=$(dirname "$(readlink -f "$(command -v erl)")")/erl_call
    "$erl_call" -address "127.0.0.1:$RABBITMQ_DIST_PORT" -c "$(<"$dir/.erlang.cookie")" -R -e -timeout 30 <<<"$1."
}

# Whether the process in a pid file runs. A zombie does not.
is_running() {
    [ -s "$1" ] && ps -o stat= -p "$(<"$1")" | grep -qv Z
}

end_process() {
    local file=$1 signal=$2 tries=0
    while is_running "$file"; do
        if [ $tries = 0 ]; then kill "-$signal" "$(<"$file")" || true; fi
        if [ $tries = 300 ]; then kill -KILL "$(<"$file")" || true; fi
        tries=$((tries + 1))
        sleep 0.1
    done
    rm -f "$file"
}

configure() {
    [ -f "$dir/enabled_plugins" ] || echo '[].' >"$dir/enabled_plugins"
    : >"$dir/rabbitmq-env.conf"
    # A delayed job that comes due while the broker starts waits this long for another try, by default 3 minutes.
    echo '[{rabbit, [{dead_letter_worker_publisher_confirm_timeout, 20000}]}].' >"$dir/advanced.config"
    cat >"$dir/rabbitmq.conf" <<CONF
listeners.tcp.default = 127.0.0.1:$port
distribution.listener.interface = 127.0.0.1
CONF
    if [ -f "$dir/extra.conf" ]; then sed "s/@TLS_PORT@/$((port + 3))/" "$dir/extra.conf" >>"$dir/rabbitmq.conf"; fi
}

start() {
    command -v rabbitmq-server >/dev/null || fail "RabbitMQ is not installed; run deploy/local/setup.sh"
    if ! is_running "$dir/node.pid"; then
        configure
        # Process groups of their own keep a Ctrl-C for whoever is to stop them.
        set -m
        if ! is_running "$first/epmd.pid"; then
            epmd </dev/null >/dev/null 2>&1 &
            echo $! >"$first/epmd.pid"
        fi
        # With RABBITMQ_ALLOW_INPUT the script becomes the node, so that this is its pid from the start.
        RABBITMQ_ALLOW_INPUT=1 RABBITMQ_SERVER_START_ARGS="-noinput -kernel inet_dist_use_interface {127,0,0,1}" \
            rabbitmq-server </dev/null >>"$dir/output.log" 2>&1 &
        echo $! >"$dir/node.pid"
        set +m
    fi
    for _ in $(seq 3000); do
        if is_listening "$port"; then
            echo "amqp://guest:guest@127.0.0.1:$port"
            return
        fi
        is_running "$dir/node.pid" || break
        sleep 0.1
    done
    tail -n 30 "$dir/output.log" >&2
    fail "RabbitMQ did not start"
}

case $action in
start) start ;;
join)
    start
    { rabbitmqctl stop_app && rabbitmqctl join_cluster "warren$(<"$first/port")@localhost" &&
        rabbitmqctl start_app; } >>"$dir/output.log" 2>&1 || fail "could not join; see $dir/output.log"
    ;;
stop | kill)
    end_process "$dir/node.pid" "$([ "$action" = stop ] && echo TERM || echo KILL)"
    while read -r member; do
        if is_running "$member/node.pid"; then exit 0; fi
    done <"$first/members"
    end_process "$first/epmd.pid" KILL
    ;;
ctl) rabbitmqctl --quiet "$@" ;;
eval) evaluate "$1" ;;
*) fail "there is no action '$action'" ;;
esac
