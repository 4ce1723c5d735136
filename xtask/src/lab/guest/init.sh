#!/bin/busybox sh
# shellcheck shell=dash
# The guest's first process: makes the host's root its own, writable in memory only.
# The kernel passes the lab's folder, and how to mount that root, in the environment.
set -e
for module in /modules/*; do
    /bin/busybox insmod "$module"
done
/bin/busybox mkdir /host /memory /merged
/bin/busybox mount -t "${share_type:?}" -o "${share_options:?}" root /host
/bin/busybox mount -t tmpfs memory /memory
/bin/busybox mkdir /memory/upper /memory/work
/bin/busybox mount -t overlay -o lowerdir=/host,upperdir=/memory/upper,workdir=/memory/work root /merged
# A guest with another processor has programs of its own.
for dir in ${userland:+bin sbin lib libexec}; do
    /bin/busybox mkdir "/memory/upper-$dir" "/memory/work-$dir"
    /bin/busybox mount -t overlay -o "lowerdir=/host$userland/usr/$dir,upperdir=/memory/upper-$dir,workdir=/memory/work-$dir" "$dir" "/merged/usr/$dir"
done
# A shell stays the first process, to collect orphans.
exec /bin/busybox switch_root /merged /bin/sh -c "${lab:?}/guest-xtask lab-stage guest $lab; exit"
