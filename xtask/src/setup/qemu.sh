#!/bin/sh
# Runs the QEMU whose packages are unpacked around this script.
root=$(dirname "$0")
export LD_LIBRARY_PATH="$root/usr/lib/x86_64-linux-gnu:$root/lib/x86_64-linux-gnu"
export QEMU_MODULE_DIR="$root/usr/lib/x86_64-linux-gnu/qemu"
exec "$root/usr/bin/@PROGRAM@" -L "$root/usr/share/qemu" -L "$root/usr/share/seabios" "$@"
