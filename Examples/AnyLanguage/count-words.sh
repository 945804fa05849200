#!/bin/sh
# A handler for `warren work`. The job's body is on standard input, and the exit status is its outcome.
text=$(cat)
if [ -z "$text" ]; then
    echo "there is nothing to count" >&2
    exit 65 # no retry can mend this
fi
printf '%s: %s words in "%s"\n' "$WARREN_JOB_NAME" "$(printf '%s' "$text" | wc -w)" "$text"
