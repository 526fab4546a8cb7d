# A Ray head, workers, Prometheus and Grafana on one host. See docs/deploy.md.

x-node: &node
  image: shardgrad:0.1.0
  init: true
  restart: unless-stopped
  shm_size: 2gb  # parameters and gradients travel through /dev/shm
  environment:
    RAY_AUTH_TOKEN: ${RAY_AUTH_TOKEN:?set RAY_AUTH_TOKEN to a secret, such as the output of openssl rand -hex 32}

services:
  head:
    <<: *node
    build: {context: .., dockerfile: deploy/Dockerfile}
    # Jobs' controllers run here, and their workers elsewhere.
    command: [ray, start, --head, --block, --port=6379, --num-cpus=0, --dashboard-host=0.0.0.0, --object-store-memory=500000000]
    ports: ["127.0.0.1:8265:8265"]
    volumes: ["jobs:/var/lib/shardgrad"]
    healthcheck:
      test: [CMD, shardgrad, jobs, --address, "http://127.0.0.1:8265"]
      interval: 10s
      start_period: 60s

  worker:
    <<: *node
    command: [ray, start, --block, "--address=head:6379", "--num-cpus=${WORKER_CPUS:-2}", --object-store-memory=500000000]
    depends_on:
      head: {condition: service_healthy}

  exporter:
    image: shardgrad:0.1.0
    init: true
    restart: unless-stopped
    command: [shardgrad, exporter, --host=0.0.0.0]
    volumes: ["jobs:/var/lib/shardgrad"]
    depends_on: [head]

  prometheus:
    image: prom/prometheus:v3.5.0
    restart: unless-stopped
    ports: ["127.0.0.1:9090:9090"]
    volumes: ["./prometheus:/etc/prometheus:ro", "prometheus:/prometheus"]

  grafana:
    image: grafana/grafana:12.1.0
    restart: unless-stopped
    ports: ["127.0.0.1:3000:3000"]
    env_file: grafana/grafana.env
    environment:
      PROMETHEUS_URL: http://prometheus:9090
      SHARDGRAD_DASHBOARDS: /etc/shardgrad/dashboards
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/shardgrad/dashboards/shardgrad.json
    volumes:
      - ./grafana/provisioning:/etc/grafana/provisioning:ro
      - ./grafana/dashboards:/etc/shardgrad/dashboards:ro

volumes:
  jobs:
  prometheus:
