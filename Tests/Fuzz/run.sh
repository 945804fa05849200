#!/usr/bin/env bash
# Runs libFuzzer on each parser for SECONDS (60). One input may take 5 s, and the process 1 GiB.
# An input that fails is saved in .build/fuzz/findings. With --check, it only type-checks, after a debug build.
#
#   Tests/Fuzz/run.sh [--check | SECONDS [PARSER...]]
set -euo pipefail
cd "$(dirname "$0")/../.."
package=$(basename "$PWD" | tr '[:upper:]' '[:lower:]')
harness=(-swift-version 6 -warnings-as-errors -parse-as-library -package-name "${package//[^a-z0-9]/_}"
    -I Sources/CWarrenAMQP -I Sources/CWarrenHTTP -I Sources/CWarrenCurl -I Sources/CWarrenPostgres -I Sources/CWarrenSQLite
    Tests/Fuzz/*.swift)
process_module=CWarrenProcess.build/module.modulemap
if [ "${1:-}" = --check ]; then
    exec swiftc -typecheck -I .build/debug/Modules -Xcc -fmodule-map-file=.build/debug/$process_module "${harness[@]}"
fi

seconds=${1:-60}
parsers=("${@:2}")
[ ${#parsers[@]} != 0 ] || parsers=(url duration size limit cgroup date input cron zone headers fleet program celery rate store request outbox)
out=.build/fuzz
# The link takes every object there, so none may be left from a file that has gone.
rm -rf $out/debug/Warren*.build/*.o
swift build --scratch-path $out --target WarrenCLI -Xswiftc -sanitize=fuzzer
swiftc -sanitize=fuzzer -g -I $out/debug/Modules -Xcc -fmodule-map-file=$out/debug/$process_module "${harness[@]}" \
    $out/debug/{Warren*,CWarrenProcess}.build/*.o -lrabbitmq -lmicrohttpd -lcurl -lpq -lsqlite3 -o $out/fuzzer

status=0
for parser in "${parsers[@]}"; do
    corpus=$out/corpus/$parser
    mkdir -p "$corpus" $out/findings
    # Swift's own crash handler would keep libFuzzer from saving the input.
    if SWIFT_BACKTRACE=enable=no FUZZ_PARSER=$parser FUZZ_CORPUS=$corpus $out/fuzzer -max_total_time="$seconds" -timeout=5 -rss_limit_mb=1024 \
        -max_len=2048 -artifact_prefix="$out/findings/$parser-" "$corpus" >$out/log 2>&1; then
        echo "✔ $parser: $(tail -1 $out/log)"
    else
        echo "✘ $parser"
        grep -v '^#' $out/log | tail -40
        status=1
    fi
done
exit $status
