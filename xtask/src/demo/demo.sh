#!/bin/sh
# Runs in the Gluster lab: records two jobs, and reports on them.
set -eu
capture=$FSTRACE_LAB_OUT/demo.json

show() {
    printf '\n$ fstrace %s\n' "$*"
    "$FSTRACE_BIN" "$@"
}

echo 'Job 1001 writes large checkpoints, while job 1002 churns through small files.'
"$FSTRACE_BIN" record --force --mount "$FSTRACE_LAB_MOUNT" -o "$capture" -- sh -c "$JOBS"
show report "$capture" --by job
show report "$capture" --by job,op
printf '\nThe capture is kept. Try: %s report %s --by comm,op --histogram\n' "$FSTRACE_BIN" "$capture"
