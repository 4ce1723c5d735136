#!/bin/sh
# Runs in the Gluster lab: records two jobs, reports on them, and explains each.
set -eu
capture=$FSTRACE_LAB_OUT/demo.json

show() {
    printf '\n$ fstrace %s\n' "$*"
    "$FSTRACE_BIN" "$@"
}

# The lab has a /run of its own.
"$FSTRACE_LAB_CTL" mount /run/scratch
cd /run/scratch

echo 'Job 1001 writes large checkpoints and a log, while job 1002 churns through small files.'
"$FSTRACE_BIN" record --force -o "$capture" -- sh -c "$JOBS"
printf 'The capture is kept. Try: %s report %s --by file --top 10\n' "$FSTRACE_BIN" "$capture"
show report "$capture" --by job,op
show why 1001 "$capture"
show why 1002 "$capture"
