#!/bin/sh
# Restarts a service that is running. It starts and enables nothing.
if [ -d /run/systemd/system ]; then
    systemctl daemon-reload || true
    systemctl try-restart fstrace.service || true
fi
