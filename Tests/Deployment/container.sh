#!/usr/bin/env bash
# Carries out the Dockerfile's steps in clean Debian roots, and runs the result as PID 1. No Docker engine is used.
# Before the C libraries are in the first root, it also builds a new package there that needs none.
# shellcheck source=Tests/Deployment/common.sh
. "$(dirname "$0")/common.sh"

build=$scratch/build image=$scratch/image
clean_root "$build"
clean_root "$image"
add_swift "$build"
git clone --quiet . "$scratch/context"
git clone --quiet . "$build/warren"
git -C "$build/warren" tag --force 1.0.0 >/dev/null

# run_package PRODUCT SOURCE: builds and runs a package that depends on Warren by its git URL.
run_package() {
    install -D -m 644 "$2" "$build/uses-$1/Sources/main.swift"
    cat >"$build/uses-$1/Package.swift" <<SWIFT
// swift-tools-version: 6.1
import PackageDescription
let package = Package(
    name: "App", dependencies: [.package(url: "file:///warren", from: "1.0.0")],
    targets: [.executableTarget(name: "App", dependencies: [.product(name: "$1", package: "warren")])])
SWIFT
    Tests/Deployment/enter.sh "$build" swift build --package-path "/uses-$1" --product App >"$scratch/log" 2>&1 ||
        fail "$(tail -n 30 "$scratch/log")"
    Tests/Deployment/enter.sh "$build" WARREN_UNTIL_EMPTY=1 "/uses-$1/.build/debug/App"
}

check "the root has no librabbitmq" "" "$(find "$build/usr" -name 'librabbitmq*' -o -name 'libmicrohttpd*')"
check "WarrenOperations works with no C library" "$(Examples/.build/debug/operations)" \
    "$(run_package WarrenOperations Examples/Operations/main.swift)"

words=$(python3 Tests/Deployment/dockerfile.py deploy/docker/Dockerfile "$scratch/context" "$build" "$image" \
    2>"$scratch/log") || fail "$(tail -n 30 "$scratch/log")"
read -ra container <<<"Tests/Deployment/enter.sh $image $words"
rm -rf "$image/var/cache/apt" # as Debian's own image does
echo "The image adds $(($(du -sm "$image" | cut -f1) - $(du -sm "$cache/bookworm" | cut -f1))) MiB to its base."

start_broker
"${container[@]}" publish greetings --job greeting --body '{"person": "Ada"}'
check "a new package runs a job" "Hello, Ada!" "$(run_package Warren Examples/Hello/Worker/main.swift)"

# The job leaves an orphan that ends at once, and then waits to be let go.
"${container[@]}" publish jobs --body x
"${container[@]}" work jobs -- sh -c '(true &); id -u >/tmp/user; until [ -e /tmp/go ]; do sleep 0.1; done; echo finished' \
    >"$scratch/output" 2>"$scratch/errors" &
outside=$!
eventually test -s "$image/tmp/user"
init=$(pgrep -P $outside)
check "jobs do not run as root" 65534 "$(<"$image/tmp/user")"
has_only_the_worker() { [ "$(pgrep -c -P "$init")" = 1 ]; }
eventually has_only_the_worker
echo "✔ PID 1 reaps orphans"
kill -TERM "$init"
eventually grep -q Stopping "$scratch/errors"
touch "$image/tmp/go"
wait $outside
check "SIGTERM to PID 1 lets the job finish" finished "$(<"$scratch/output")"
