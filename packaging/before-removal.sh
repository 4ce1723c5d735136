#!/bin/sh
# dpkg says "remove", and rpm how many versions will be left.
case "$1" in
remove | 0)
    if [ -d /run/systemd/system ]; then
        systemctl disable --now fstrace.service || true
    fi
    ;;
esac
