# For the Prometheus Operator: scrapes the exporter beside each head, which serves all of that cluster's runs.
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: shardgrad
  labels: {release: prometheus}  # whatever your Prometheus's podMonitorSelector asks for
spec:
  selector:
    matchLabels: {app.kubernetes.io/part-of: shardgrad}
  podMetricsEndpoints:
    - {port: shardgrad, interval: 5s}
