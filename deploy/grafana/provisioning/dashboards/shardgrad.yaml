apiVersion: 1
providers:
  - name: shardgrad
    type: file
    options: {path: $SHARDGRAD_DASHBOARDS}
