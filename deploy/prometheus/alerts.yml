groups:
  - name: shardgrad
    rules:
      - alert: TrainingStalled
        expr: |
          time() - shardgrad_progress_timestamp_seconds > 300
            and on (run) shardgrad_state{state="running"} == 1
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.run }} has taken no step for five minutes."

      - record: shardgrad:train_loss:mean2m
        expr: avg_over_time(shardgrad_train_loss[2m])

      - alert: TrainingDiverging
        # A rise by more than the size of the best loss, which may be negative. A loss of NaN fails the run instead.
        expr: |
          shardgrad:train_loss:mean2m - min_over_time(shardgrad:train_loss:mean2m[30m])
            > abs(min_over_time(shardgrad:train_loss:mean2m[30m]))
            and on (run) shardgrad_state{state="running"} == 1
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "The loss of {{ $labels.run }} has doubled. Try a lower optimizer.lr, or optimizer.clip_norm."

      - record: shardgrad:worker_busy:rate2m
        expr: sum by (run, worker) (rate(shardgrad_worker_seconds_total{phase=~"data|compute"}[2m]))

      - alert: WorkerStraggling
        # Busy for half as long again as the mean of the other workers, who wait for it.
        expr: |
          shardgrad:worker_busy:rate2m > 1.5 * (
            (sum by (run) (shardgrad:worker_busy:rate2m) - on (run) group_right () shardgrad:worker_busy:rate2m)
              / on (run) group_left () (max by (run) (shardgrad_workers > 1) - 1)
          )
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Worker {{ $labels.worker }} of {{ $labels.run }} holds up the others."

      - alert: RestartLoop
        expr: increase(shardgrad_restarts_total[15m]) > 2.5
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.run }} keeps losing workers."

      - alert: CheckpointOld
        expr: |
          time() - shardgrad_checkpoint_timestamp_seconds > 1800
            and time() - shardgrad_start_timestamp_seconds > 1800
            and on (run) shardgrad_state{state="running"} == 1
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.run }} has written no checkpoint for half an hour."

      - alert: TrainingFailed
        expr: shardgrad_state{state="failed"} == 1
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.run }} failed."
