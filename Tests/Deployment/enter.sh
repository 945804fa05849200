#!/usr/bin/env bash
# enter.sh ROOT COMMAND...: runs a command as PID 1 in a Debian root, with no variable of this machine but WARREN_URL.
set -euo pipefail
root=$1
shift
exec unshare --pid --kill-child --mount-proc --root="$root" /usr/bin/env -i HOME=/root LANG=C.UTF-8 \
    DEBIAN_FRONTEND=noninteractive PATH=/opt/swift/bin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin \
    WARREN_URL="${WARREN_URL:-}" "$@"
