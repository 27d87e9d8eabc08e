# Prometheus alert rules for `unstall guard`. Add this file to `rule_files`.
groups:
  - name: unstall
    rules:
      - alert: WriteBackStalls
        expr: increase(unstall_stall_seconds_total[15m]) > 30
        labels:
          severity: warning
        annotations:
          summary: Tasks waited for {{ $labels.device }} for over 30 s of the last 15 minutes.
          description: Run `unstall explain` on guard's recording to see who wrote and who waited.

      # A stall is counted when it ends, so one that goes on needs a rule of its own.
      - alert: WriteBackStallOngoing
        expr: unstall_stalled == 1
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: Tasks have been waiting for {{ $labels.device }} for 5 minutes.
          description: Either more is written than the device can take, or it has stopped writing.

      - alert: WriteBackBacklogHigh
        expr: unstall_backlog_seconds > 10
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: The backlog of {{ $labels.device }} has been over 10 s of its work for 5 minutes.
          description: A sync could take that long. Check in guard's log that the device is capped.

      - alert: UnstallGuardStale
        expr: time() - unstall_last_sample_timestamp_seconds > 120
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: The metrics of guard have stopped changing.
          description: Guard has stopped or cannot write its textfile, or the host's clock is behind.
