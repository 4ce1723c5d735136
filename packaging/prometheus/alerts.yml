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
