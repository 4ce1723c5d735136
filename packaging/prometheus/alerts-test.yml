# promtool test rules alerts-test.yml
rule_files:
  - alerts.yml

tests:
  - name: a stuck call alerts, and a wait for a file lock does not
    interval: 1m
    input_series:
      - series: 'fstrace_blocked_oldest_age_seconds{instance="n1", layer="vfs", mount="/a", operation="write"}'
        values: 0+60x10
      - series: 'fstrace_blocked_oldest_age_seconds{instance="n2", layer="vfs", mount="/a", operation="lock"}'
        values: 0+60x10
      - series: 'fstrace_blocked_oldest_age_seconds{instance="n3", layer="wait", mount="/a", operation="revalidate"}'
        values: 0+60x10
    alert_rule_test:
      - { eval_time: 1m, alertname: FstraceStuckOperations, exp_alerts: [] }
      - eval_time: 4m
        alertname: FstraceStuckOperations
        exp_alerts:
          - exp_labels: { severity: critical, instance: n1, layer: vfs, mount: /a }
            exp_annotations:
              summary: A call on /a of n1 has been blocked for 4m 0s
              description: Run `fstrace blocked` on that node to see who waits for what.
          - exp_labels: { severity: critical, instance: n3, layer: wait, mount: /a }
            exp_annotations:
              summary: A call on /a of n3 has been blocked for 4m 0s
              description: Run `fstrace blocked` on that node to see who waits for what.

  - name: a slow target alerts, unless it is hardly used or all are as slow
    interval: 1m
    input_series:
      - { series: 'fstrace_target_operations_total{mount="/a", operation="write", target="fast"}', values: 0+1000x15 }
      - { series: 'fstrace_target_operation_seconds_total{mount="/a", operation="write", target="fast"}', values: 0+2x15 }
      - { series: 'fstrace_target_operations_total{mount="/a", operation="write", target="slow"}', values: 0+1000x15 }
      - { series: 'fstrace_target_operation_seconds_total{mount="/a", operation="write", target="slow"}', values: 0+250x15 }
      - { series: 'fstrace_target_operations_total{mount="/a", operation="write", target="rare"}', values: 0+1x15 }
      - { series: 'fstrace_target_operation_seconds_total{mount="/a", operation="write", target="rare"}', values: 0+1x15 }
      - { series: 'fstrace_target_operations_total{mount="/b", operation="write", target="one"}', values: 0+1000x15 }
      - { series: 'fstrace_target_operation_seconds_total{mount="/b", operation="write", target="one"}', values: 0+250x15 }
      - { series: 'fstrace_target_operations_total{mount="/b", operation="write", target="two"}', values: 0+1000x15 }
      - { series: 'fstrace_target_operation_seconds_total{mount="/b", operation="write", target="two"}', values: 0+300x15 }
    alert_rule_test:
      - eval_time: 10m
        alertname: FstraceSlowTarget
        exp_alerts:
          - exp_labels: { severity: warning, mount: /a, operation: write, target: slow }
            exp_annotations:
              summary: slow of /a takes 250ms for a write
              description: That is over five times as long as the fast targets take. Check that server's disks and network.

  - name: new losses alert, and old ones do not
    interval: 1m
    input_series:
      - { series: 'fstrace_lost_operations_total{instance="n1", cause="missed_return"}', values: 0 0 0 7x20 }
      - { series: 'fstrace_keep_dropped_operations_total{instance="n1"}', values: 0 0 0 7x20 }
      - { series: 'fstrace_keep_waiting_operations{instance="n2"}', values: 0 0 0 7x5 0x15 }
    alert_rule_test:
      - eval_time: 5m
        alertname: FstraceLostData
        exp_alerts:
          - exp_labels: { severity: warning, instance: n1 }
            exp_annotations:
              summary: fstrace on n1 could not time or attribute some calls
              description: fstrace_lost_operations_total gives the cause. Raise --max-blocked for missed_return, and --max-cells for cells_full or an overflow.
      - eval_time: 5m
        alertname: FstraceLostCaptures
        exp_alerts:
          - exp_labels: { severity: warning, instance: n1 }
            exp_annotations:
              summary: fstrace on n1 could not write some jobs' captures
              description: Check the room in the folder of --keep, and the service's journal.
          - exp_labels: { severity: warning, instance: n2 }
            exp_annotations:
              summary: fstrace on n2 could not write some jobs' captures
              description: Check the room in the folder of --keep, and the service's journal.
      - { eval_time: 20m, alertname: FstraceLostData, exp_alerts: [] }
      - { eval_time: 20m, alertname: FstraceLostCaptures, exp_alerts: [] }

  - name: figures that stand still alert
    interval: 1m
    input_series:
      - { series: 'fstrace_last_update_timestamp_seconds{instance="n1"}', values: 0x15 }
      - { series: 'fstrace_last_update_timestamp_seconds{instance="n2"}', values: 0+60x15 }
    alert_rule_test:
      - eval_time: 10m
        alertname: FstraceStale
        exp_alerts:
          - exp_labels: { severity: warning, instance: n1 }
            exp_annotations:
              summary: fstrace on n1 answers, but its figures are old
              description: Check that node's clock, and the service's journal.

  - name: the job that gained work on a target that slowed is listed, and not a larger steady one
    interval: 1m
    input_series:
      - { series: 'fstrace_target_operations_total{mount="/s",target="a",operation="write"}', values: 0+6000x70 }
      - { series: 'fstrace_target_operation_seconds_total{mount="/s",target="a",operation="write"}', values: 0+6x60 420+60x9 }
      - { series: 'fstrace_target_operations_total{mount="/s",target="b",operation="write"}', values: 0+6000x70 }
      - { series: 'fstrace_target_operation_seconds_total{mount="/s",target="b",operation="write"}', values: 0+6x70 }
      - { series: 'fstrace_job_target_operations_total{mount="/s",target="a",jobid="steady"}', values: 0+60000x70 }
      - { series: 'fstrace_job_target_operations_total{mount="/s",target="a",jobid="flood"}', values: _x60 0+600x10 }
      - { series: 'fstrace_job_target_bytes_total{mount="/s",target="a",jobid="flood"}', values: _x60 0+629145600x10 }
      - { series: 'fstrace_job_target_operations_total{mount="/s",target="b",jobid="elsewhere"}', values: _x60 0+600x10 }
    promql_expr_test:
      - { expr: 'jobid_slow_target:fstrace_work_gained:5m', eval_time: 55m, exp_samples: [] }
      - expr: round(jobid_slow_target:fstrace_work_gained:5m)
        eval_time: 69m
        exp_samples:
          - { labels: '{mount="/s",target="a",jobid="flood"}', value: 170 }
