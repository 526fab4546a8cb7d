global:
  scrape_interval: 2s
  evaluation_interval: 15s

rule_files:
  - alerts.yml

scrape_configs:
  # `shardgrad exporter`, on the cluster's head, serves every job from its start until ten minutes after its end.
  - job_name: shardgrad
    static_configs:
      - targets: ["exporter:9463"]
