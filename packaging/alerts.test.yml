# promtool test rules alerts.test.yml
rule_files: [alerts.yml]
tests:
  # sdb stalls a little, and its counter is reset.
  - interval: 1m
    input_series:
      - series: unstall_stall_seconds_total{device="sda"}
        values: 0x10 60x30
      - series: unstall_stall_seconds_total{device="sdb"}
        values: 0+1x30 0+1x10
    alert_rule_test:
      - { alertname: WriteBackStalls, eval_time: 10m, exp_alerts: [] }
      - alertname: WriteBackStalls
        eval_time: 15m
        exp_alerts:
          - exp_labels: { severity: warning, device: sda }
            exp_annotations:
              summary: Tasks waited for sda for over 30 s of the last 15 minutes.
              description: Run `unstall explain` on guard's recording to see who wrote and who waited.

  # sdb recovers between stalls.
  - interval: 1m
    input_series:
      - series: unstall_stalled{device="sda"}
        values: 1x20
      - series: unstall_stalled{device="sdb"}
        values: 1 1 1 0 1 1 1 1 0 1 1
    alert_rule_test:
      - { alertname: WriteBackStallOngoing, eval_time: 4m, exp_alerts: [] }
      - alertname: WriteBackStallOngoing
        eval_time: 7m
        exp_alerts:
          - exp_labels: { severity: warning, device: sda }
            exp_annotations:
              summary: Tasks have been waiting for sda for 5 minutes.
              description: Either more is written than the device can take, or it has stopped writing.

  # sdb has one short burst.
  - interval: 1m
    input_series:
      - series: unstall_backlog_seconds{device="sda"}
        values: 40x20
      - series: unstall_backlog_seconds{device="sdb"}
        values: 1x4 40 40 40 1x10
    alert_rule_test:
      - { alertname: WriteBackBacklogHigh, eval_time: 4m, exp_alerts: [] }
      - alertname: WriteBackBacklogHigh
        eval_time: 7m
        exp_alerts:
          - exp_labels: { severity: warning, device: sda }
            exp_annotations:
              summary: The backlog of sda has been over 10 s of its work for 5 minutes.
              description: A sync could take that long. Check in guard's log that the device is capped.

  # Host b keeps sampling.
  - interval: 1m
    input_series:
      - series: unstall_last_sample_timestamp_seconds{instance="a"}
        values: 0x20
      - series: unstall_last_sample_timestamp_seconds{instance="b"}
        values: 0+60x20
    alert_rule_test:
      - { alertname: UnstallGuardStale, eval_time: 7m, exp_alerts: [] }
      - alertname: UnstallGuardStale
        eval_time: 9m
        exp_alerts:
          - exp_labels: { severity: warning, instance: a }
            exp_annotations:
              summary: The metrics of guard have stopped changing.
              description: Guard has stopped or cannot write its textfile, or the host's clock is behind.
