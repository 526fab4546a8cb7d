# One image for the head, the workers and the exporter. From the repository's root:
#   docker build -f deploy/Dockerfile -t shardgrad:0.1.0 .
FROM python:3.12-slim

# KubeRay's probes call wget.
RUN apt-get update && apt-get install -y --no-install-recommends wget && rm -rf /var/lib/apt/lists/*

COPY pyproject.toml README.md LICENSE /src/
COPY autodiff /src/autodiff
COPY trainer /src/trainer
COPY deploy /src/deploy
RUN pip install --no-cache-dir "/src[cluster]" && rm -rf /src

# With ray_bootstrap_config.yaml in its home, Ray's head asks no cloud metadata service where it runs.
RUN useradd --create-home --uid 1000 shardgrad \
    && install -d -o shardgrad /var/lib/shardgrad \
    && echo '{}' > /home/shardgrad/ray_bootstrap_config.yaml
ENV SHARDGRAD_HOME=/var/lib/shardgrad \
    RAY_USAGE_STATS_ENABLED=0 \
    RAY_USAGE_STATS_REPORT_URL=disabled://
USER 1000
WORKDIR /home/shardgrad
CMD ["shardgrad", "--help"]
