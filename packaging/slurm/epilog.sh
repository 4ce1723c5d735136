#!/bin/sh
# Slurm's Epilog: appends `fstrace why` to the output file of a batch job.
#
# It starts the work in the background and exits with 0 at once. So it cannot fail the job, drain
# the node or keep it in COMPLETING, even while the file system hangs.

PATH=/usr/local/bin:/usr/bin:/usr/sbin:/bin:/sbin
KEEP=/var/lib/fstrace

# Runs as the job's user, who can read only their own captures and write only their own files.
explain() {
    job=$1 node=$2
    facts=$(scontrol show job "$job") || return
    fact() { printf '%s\n' "$facts" | sed -n "s/^ *$1=//p" | head -n 1; }
    output=$(fact StdOut)
    [ "$(fact BatchHost)" = "$node" ] || return
    # The service closes a capture at most 20 s after the job's last process.
    sleep 30
    answer=$(fstrace why "$job" "$KEEP/$job".*.json.gz) || return
    [ -f "$output" ] && printf '\n--- fstrace, on %s ---\n%s\n' "$node" "$answer" >>"$output"
}

if [ "${1-}" = explain ]; then
    explain "$2" "$3"
else
    # Slurm kills the Epilog's process group, so the work gets a session of its own. It has no
    # SLURM_JOB_ID, or it would count as the job.
    setsid --wait sh -c '"$@" &' sh \
        env -i PATH="$PATH" ${SLURM_CONF:+"SLURM_CONF=$SLURM_CONF"} \
        timeout --signal=KILL 300 \
        setpriv --reuid="$SLURM_JOB_UID" --regid="$SLURM_JOB_GID" --init-groups \
        "$0" explain "$SLURM_JOB_ID" "$SLURMD_NODENAME" </dev/null >/dev/null 2>&1
fi
exit 0
