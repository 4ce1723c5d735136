#!/bin/sh
# Runs in the Gluster lab: records two jobs, and reports on them.
set -eu
capture=$FSTRACE_LAB_OUT/demo.json

echo 'Job 1001 writes large checkpoints, while job 1002 churns through small files.'
"$FSTRACE_BIN" record --force --mount "$FSTRACE_LAB_MOUNT" -o "$capture" -- sh -c "$JOBS"
printf '\n$ fstrace report %s --by job,op\n' "$capture"
"$FSTRACE_BIN" report "$capture" --by job,op
printf '\nThe capture is kept. Try: %s report %s --by comm,op --histogram\n' "$FSTRACE_BIN" "$capture"
