# promtool test rules alerts_test.yml
rule_files: [alerts.yml]
evaluation_interval: 30s

tests:
  - name: only a run that should be stepping is stalled
    interval: 1m
    input_series:
      - {series: 'shardgrad_progress_timestamp_seconds{run="well"}', values: 0+60x10}
      - {series: 'shardgrad_progress_timestamp_seconds{run="stuck"}', values: 0+0x10}
      - {series: 'shardgrad_progress_timestamp_seconds{run="done"}', values: 0+0x10}
      - {series: 'shardgrad_state{run="well", state="running"}', values: 1+0x10}
      - {series: 'shardgrad_state{run="stuck", state="running"}', values: 1+0x10}
      - {series: 'shardgrad_state{run="done", state="running"}', values: 0+0x10}
    alert_rule_test:
      - {eval_time: 4m, alertname: TrainingStalled, exp_alerts: []}
      - eval_time: 6m
        alertname: TrainingStalled
        exp_alerts:
          - exp_labels: {run: stuck, severity: critical}
            exp_annotations: {summary: stuck has taken no step for five minutes.}

  - name: a loss that climbs diverges, and one that falls below zero does not
    interval: 1m
    input_series:
      - {series: 'shardgrad_train_loss{run="well"}', values: 2-0.1x15}
      - {series: 'shardgrad_train_loss{run="negative"}', values: 1-1x15}
      - {series: 'shardgrad_train_loss{run="wild"}', values: 1+0x5 2+2x10}
      - {series: 'shardgrad_state{run="well", state="running"}', values: 1+0x15}
      - {series: 'shardgrad_state{run="negative", state="running"}', values: 1+0x15}
      - {series: 'shardgrad_state{run="wild", state="running"}', values: 1+0x15}
    alert_rule_test:
      - {eval_time: 5m, alertname: TrainingDiverging, exp_alerts: []}
      - eval_time: 14m
        alertname: TrainingDiverging
        exp_alerts:
          - exp_labels: {run: wild, severity: warning}
            exp_annotations:
              summary: The loss of wild has doubled. Try a lower optimizer.lr, or optimizer.clip_norm.

  - name: the worker that others wait for straggles, and a lone worker never does
    interval: 30s
    input_series:
      - {series: 'shardgrad_worker_seconds_total{run="uneven", worker="0", phase="compute"}', values: 0+12x20}
      - {series: 'shardgrad_worker_seconds_total{run="uneven", worker="0", phase="wait"}', values: 0+18x20}
      - {series: 'shardgrad_worker_seconds_total{run="uneven", worker="1", phase="compute"}', values: 0+28x20}
      - {series: 'shardgrad_worker_seconds_total{run="even", worker="0", phase="compute"}', values: 0+24x20}
      - {series: 'shardgrad_worker_seconds_total{run="even", worker="1", phase="compute"}', values: 0+27x20}
      - {series: 'shardgrad_worker_seconds_total{run="lone", worker="0", phase="compute"}', values: 0+27x20}
      - {series: 'shardgrad_workers{run="uneven"}', values: 2+0x20}
      - {series: 'shardgrad_workers{run="even"}', values: 2+0x20}
      - {series: 'shardgrad_workers{run="lone"}', values: 1+0x20}
    alert_rule_test:
      - eval_time: 9m
        alertname: WorkerStraggling
        exp_alerts:
          - exp_labels: {run: uneven, worker: "1", severity: warning}
            exp_annotations: {summary: Worker 1 of uneven holds up the others.}

  - name: three restarts are a loop, and one is not
    interval: 1m
    input_series:
      - {series: 'shardgrad_restarts_total{run="once"}', values: 0+0x5 1+0x10}
      - {series: 'shardgrad_restarts_total{run="looping"}', values: 0+0x5 1 1 2 2 3+0x6}
    alert_rule_test:
      - eval_time: 15m
        alertname: RestartLoop
        exp_alerts:
          - exp_labels: {run: looping, severity: critical}
            exp_annotations: {summary: looping keeps losing workers.}

  - name: a checkpoint is missed only after half an hour of running
    interval: 1m
    input_series:
      - {series: 'shardgrad_checkpoint_timestamp_seconds{run="well"}', values: 0+60x40}
      - {series: 'shardgrad_checkpoint_timestamp_seconds{run="unsaved"}', values: 0+0x40}
      - {series: 'shardgrad_checkpoint_timestamp_seconds{run="young"}', values: 0+0x40}
      - {series: 'shardgrad_start_timestamp_seconds{run="well"}', values: 0+0x40}
      - {series: 'shardgrad_start_timestamp_seconds{run="unsaved"}', values: 0+0x40}
      - {series: 'shardgrad_start_timestamp_seconds{run="young"}', values: 1500+0x40}
      - {series: 'shardgrad_state{run="well", state="running"}', values: 1+0x40}
      - {series: 'shardgrad_state{run="unsaved", state="running"}', values: 1+0x40}
      - {series: 'shardgrad_state{run="young", state="running"}', values: 1+0x40}
    alert_rule_test:
      - eval_time: 35m
        alertname: CheckpointOld
        exp_alerts:
          - exp_labels: {run: unsaved, severity: warning}
            exp_annotations: {summary: unsaved has written no checkpoint for half an hour.}

  - name: a failure is reported
    interval: 1m
    input_series:
      - {series: 'shardgrad_state{run="broken", state="failed"}', values: 0 0 1}
    alert_rule_test:
      - {eval_time: 1m, alertname: TrainingFailed, exp_alerts: []}
      - eval_time: 2m
        alertname: TrainingFailed
        exp_alerts:
          - exp_labels: {run: broken, state: failed, severity: critical}
            exp_annotations: {summary: broken failed.}
