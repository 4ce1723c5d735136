groups:
  - name: fstrace
    rules:
      # A program may wait for a file lock for as long as it likes.
      - alert: FstraceStuckOperations
        expr: >
          max without (operation) (
            fstrace_blocked_oldest_age_seconds{layer=~"vfs|fop|aio", operation!="lock"}
            or fstrace_blocked_oldest_age_seconds{layer="wait", operation=~"pending_lookup|revalidate|page"}
          ) > 60
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: "A call on {{ $labels.mount }} of {{ $labels.instance }} has been blocked for {{ $value | humanizeDuration }}"
          description: "Run `fstrace blocked` on that node to see who waits for what."

      # Over all nodes that name the target, and only where it has had 100 calls.
      - record: target:fstrace_operation_seconds:mean5m
        expr: >
          sum by (mount, operation, target) (increase(fstrace_target_operation_seconds_total{operation=~"read|write"}[5m]))
          /
          (sum by (mount, operation, target) (increase(fstrace_target_operations_total{operation=~"read|write"}[5m])) >= 100)

      # The measure is the fastest tenth, which holds for two targets as for hundreds.
      - alert: FstraceSlowTarget
        expr: >
          (target:fstrace_operation_seconds:mean5m{target!="other"} > 0.02)
          > on (mount, operation) group_left ()
          5 * quantile by (mount, operation) (0.1, target:fstrace_operation_seconds:mean5m)
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.target }} of {{ $labels.mount }} takes {{ $value | humanizeDuration }} for a {{ $labels.operation }}"
          description: "That is over five times as long as the fast targets take. Check that server's disks and network."

      # What each job asks of each target, over all nodes.
      - record: jobid_target:fstrace_operations:rate5m
        expr: sum by (mount, target, jobid) (rate(fstrace_job_target_operations_total[5m]))
      - record: jobid_target:fstrace_bytes:rate5m
        expr: sum by (mount, target, jobid) (rate(fstrace_job_target_bytes_total[5m]))

      # How many times slower a target is than in the hour before, where that is at least twice.
      - record: target:fstrace_times_slower:5m
        expr: >
          max by (mount, target) (
            target:fstrace_operation_seconds:mean5m{target!="other"}
            / quantile_over_time(0.5, target:fstrace_operation_seconds:mean5m[1h])
          ) >= 2

      # The three jobs that have gained the most work on each such target. 64 KiB count as a request.
      - record: jobid_target:fstrace_work:rate5m
        expr: >
          jobid_target:fstrace_operations:rate5m
          + (jobid_target:fstrace_bytes:rate5m / 65536 or 0 * jobid_target:fstrace_operations:rate5m)
      - record: jobid_slow_target:fstrace_work_gained:5m
        expr: >
          topk by (mount, target) (3,
            (
              jobid_target:fstrace_work:rate5m - jobid_target:fstrace_work:rate5m offset 30m
              or jobid_target:fstrace_work:rate5m
            ) > 0
            and on (mount, target) target:fstrace_times_slower:5m
          )

      - alert: FstraceLostData
        expr: >
          sum without (cause) (increase(fstrace_lost_operations_total[10m])) > 0
          or increase(fstrace_overflow_operations_total[10m]) > 0
        labels:
          severity: warning
        annotations:
          summary: "fstrace on {{ $labels.instance }} could not time or attribute some calls"
          description: "fstrace_lost_operations_total gives the cause. Raise --max-blocked for missed_return, and --max-cells for cells_full or an overflow."

      - alert: FstraceLostCaptures
        expr: increase(fstrace_keep_dropped_operations_total[10m]) > 0 or fstrace_keep_waiting_operations > 0
        labels:
          severity: warning
        annotations:
          summary: "fstrace on {{ $labels.instance }} could not write some jobs' captures"
          description: "Check the room in the folder of --keep, and the service's journal."

      - alert: FstraceStale
        expr: timestamp(fstrace_last_update_timestamp_seconds) - fstrace_last_update_timestamp_seconds > 120
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "fstrace on {{ $labels.instance }} answers, but its figures are old"
          description: "Check that node's clock, and the service's journal."
