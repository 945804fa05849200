# shellcheck shell=bash
# What the slow checks share. Each has a scratch folder, and what it starts ends with it.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/../.."
scratch=$(mktemp -d "${TMPDIR:-/tmp}/warren-deployment.XXXXXX")
cache=${XDG_CACHE_HOME:-$HOME/.cache}/warren

clean_up() {
    local pid
    for pid in $(jobs -p); do kill -KILL "$pid" 2>/dev/null || true; done
    wait 2>/dev/null
    if [ -d "$scratch/broker" ]; then deploy/local/broker.sh kill "$scratch/broker"; fi
    rm -rf --one-file-system "$scratch"
}
trap clean_up EXIT
trap 'exit 130' INT TERM

fail() {
    echo "✘ $*" >&2
    exit 1
}

# check WHAT EXPECTED ACTUAL
check() {
    [ "$2" = "$3" ] || fail "$1: expected '$2', got '$3'"
    echo "✔ $1"
}

eventually() {
    for _ in $(seq 600); do
        if "$@" >/dev/null 2>&1; then return; fi
        sleep 0.1
    done
    fail "still not so: $*"
}

start_broker() {
    WARREN_URL=$(deploy/local/broker.sh start "$scratch/broker")
    export WARREN_URL
}

# Makes the folder $1 a minimal Debian 12.
clean_root() {
    [ "$(id -u)" = 0 ] || fail "a clean Debian root needs root; run this with sudo"
    if [ ! -d "$cache/bookworm" ]; then
        deploy/local/setup.sh debootstrap
        mkdir -p "$cache"
        debootstrap --variant=minbase bookworm "$scratch/bookworm" >"$scratch/log" 2>&1 || fail "$(tail "$scratch/log")"
        rm "$scratch"/bookworm/var/cache/apt/archives/*.deb
        mv "$scratch/bookworm" "$cache"
    fi
    cp -a "$cache/bookworm" "$1"
    cp -L /etc/resolv.conf /etc/hosts "$1/etc"
}

# Adds Swift to a clean root, with the packages that its official image has.
add_swift() {
    local toolchain
    toolchain=$(dirname "$(readlink -f "$(command -v swift)")")/..
    mkdir -p "$1/opt/swift"
    cp -al "$toolchain/." "$1/opt/swift" 2>/dev/null || cp -a "$toolchain/." "$1/opt/swift"
    Tests/Deployment/enter.sh "$1" sh -c 'apt-get update && apt-get install -y --no-install-recommends binutils gcc git \
        libc6-dev libcurl4-openssl-dev libedit2 libncurses6 libsqlite3-0 libstdc++-12-dev libxml2-dev pkg-config tzdata' \
        >"$scratch/log" 2>&1 || fail "$(tail "$scratch/log")"
}
