#!/usr/bin/env bash
# Two workers share a few thousand jobs on a private RabbitMQ. Each job is a file to take a checksum of.
set -euo pipefail
cd "$(dirname "$0")/.."

say() { printf '\n%s\n' "$*"; }

scratch=$(mktemp -d "${TMPDIR:-/tmp}/warren-demo.XXXXXX")
workers=()
clean_up() {
    trap '' INT TERM
    if [ ${#workers[@]} -gt 0 ]; then kill -TERM "${workers[@]}" 2>/dev/null || true; fi
    wait
    if [ -f "$scratch/broker/port" ]; then deploy/local/broker.sh kill "$scratch/broker"; fi
    rm -rf "$scratch"
}
trap clean_up EXIT
trap 'exit 130' INT TERM

deploy/local/setup.sh
say "Building warren, which takes a minute or two the first time"
swift build --quiet -c release --product warren
PATH=$(swift build -c release --show-bin-path):$PATH

say "Starting a private RabbitMQ on loopback"
unset "${!WARREN_@}"
WARREN_URL=$(deploy/local/broker.sh start "$scratch/broker")
export WARREN_URL

say "Starting two workers:  warren work checksums --concurrency 4 -- xargs -0 sha256sum"
for number in 1 2; do
    warren work checksums --concurrency 4 -- xargs -0 sha256sum >"$scratch/sums$number" 2>"$scratch/log$number" &
    workers+=($!)
done

find /usr/share -type f -readable -size -100k 2>/dev/null | sed -n 1,3000p >"$scratch/files" || true
total=$(wc -l <"$scratch/files")
say "Publishing $total jobs:  find /usr/share -type f | warren publish checksums --lines"
warren publish checksums "$scratch/files" --lines --log-level warning

finished=0
for _ in $(seq 240); do
    [ "$finished" -lt "$total" ] || break
    sleep 0.5
    finished=$(cat "$scratch"/sums? | wc -l)
    echo "  $finished of $total done"
done

say "Stopping the workers with SIGTERM"
kill -TERM "${workers[@]}"
wait "${workers[@]}"
workers=()
for number in 1 2; do echo "  worker $number: $(grep -o 'Stopped after .*' "$scratch/log$number")"; done

say "Some of their output"
head -qn 2 "$scratch"/sums? | sed 's/^/  /'
[ "$finished" = "$total" ]
