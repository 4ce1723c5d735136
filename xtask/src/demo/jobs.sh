#!/bin/sh
# Two unlike jobs at once, marked as Slurm would mark them.
set -eu

SLURM_JOB_ID=1001 sh -eu <<'JOB' &
for step in 1 2 3 4 5; do
    dd if=/dev/zero of="checkpoint.$step" bs=1M count=16 conv=fsync status=none
    seq -f "step $step, residual %062g" 200 |
        dd of=run.log bs=80 iflag=fullblock oflag=append,dsync conv=notrunc status=none
done
dd if=checkpoint.5 of=/dev/null bs=1M iflag=direct status=none
JOB
checkpoints=$!

SLURM_JOB_ID=1002 sh -eu <<'JOB'
for batch in $(seq 10); do
    mkdir "batch.$batch"
    for sample in $(seq 20); do
        echo "$sample" >"batch.$batch/$sample.part"
        mv "batch.$batch/$sample.part" "batch.$batch/$sample"
    done
    cat "batch.$batch"/* >/dev/null
    rm -r "batch.$batch"
done
JOB
wait "$checkpoints"
