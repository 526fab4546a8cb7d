name: format-1
seed: 0
output: .
data:
  format: null
  columns: null
  delimiter: null
  decimal: null
  encoding: null
  skip_rows: null
  missing: []
  train: train.csv
  validation: 0.2
  test: null
  target: left
  task: null
  labels: {}
  positive: null
  weight: null
  ignore: []
  numeric: auto
  features:
    site:
      type: hashed
      buckets: 5
      min_count: null
      shape: null
      format: null
      separator: null
model:
  type: mlp
  hidden:
  - 6
  embedding_dim: 2
  dropout: 0.1
  embedding_noise: 0.0
  wide: false
  cross_layers: 2
  channels:
  - 16
  - 32
  init_from: null
  file: null
  options: {}
optimizer:
  type: adamw
  lr: 0.02
  momentum: 0.0
  nesterov: false
  betas:
  - 0.9
  - 0.999
  alpha: null
  eps: 0.0003
  l1: 0.0
  l2: 0.0
  weight_decay: 0.01
  clip_norm: null
  schedule: constant
  warmup_steps: 0
  decay_every_steps: null
  decay_factor: 0.1
training:
  epochs: 2
  max_steps: null
  batch_size: 8
  mode: sync
  max_staleness: null
  evaluate_every_steps: null
  early_stopping: 0
  precision: float32
cluster:
  workers: 1
  cpus_per_worker: 1
  resources: {}
  servers: colocated
  address: null
  max_restarts: 3
checkpoint:
  every_seconds: null
  every_steps: null
  keep: 2
  storage: null
metrics:
  port: 9464
  host: 127.0.0.1
