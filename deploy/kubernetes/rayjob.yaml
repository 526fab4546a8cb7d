# One run on a cluster of its own, which is removed afterwards. The run folder stays on the volume.
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: shardgrad-job}
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: {storage: 20Gi}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: shardgrad-job}
data:
  config.yaml: |
    name: churn
    output: /var/lib/shardgrad/runs/churn
    data:
      train: s3://my-bucket/churn/
      target: Churn
    cluster:
      address: auto
      workers: 8
---
apiVersion: ray.io/v1
kind: RayJob
metadata: {name: shardgrad-job}
spec:
  entrypoint: shardgrad train /etc/shardgrad/config.yaml
  shutdownAfterJobFinishes: true
  ttlSecondsAfterFinished: 60  # time for Prometheus to take the final values
  rayClusterSpec:
    rayVersion: "2.61.0"
    authOptions: {mode: token}
    headGroupSpec:
      rayStartParams: {num-cpus: "0", dashboard-host: 0.0.0.0, object-store-memory: "1000000000"}
      template:
        metadata:
          labels: {app.kubernetes.io/part-of: shardgrad}
        spec:
          securityContext: {runAsNonRoot: true, runAsUser: 1000, fsGroup: 1000}
          containers:
            - name: ray-head
              image: shardgrad:0.1.0
              resources:
                requests: {cpu: "1", memory: 8Gi}
                limits: {memory: 8Gi}
              volumeMounts:
                - {name: shared-memory, mountPath: /dev/shm}
                - {name: runs, mountPath: /var/lib/shardgrad}
                - {name: config, mountPath: /etc/shardgrad}
            - name: exporter
              image: shardgrad:0.1.0
              command: [shardgrad, exporter, --host=0.0.0.0]
              ports:
                - {name: shardgrad, containerPort: 9463}
              resources:
                requests: {cpu: 50m, memory: 128Mi}
              volumeMounts:
                - {name: runs, mountPath: /var/lib/shardgrad}
          volumes:
            - {name: shared-memory, emptyDir: {medium: Memory, sizeLimit: 2Gi}}
            - {name: runs, persistentVolumeClaim: {claimName: shardgrad-job}}
            - {name: config, configMap: {name: shardgrad-job}}
    workerGroupSpecs:
      - groupName: workers
        replicas: 2
        minReplicas: 1
        maxReplicas: 16
        rayStartParams: {object-store-memory: "1000000000"}
        template:
          spec:
            securityContext: {runAsNonRoot: true, runAsUser: 1000}
            containers:
              - name: ray-worker
                image: shardgrad:0.1.0
                resources:
                  requests: {cpu: "4", memory: 8Gi}
                  limits: {cpu: "4", memory: 8Gi}
                volumeMounts:
                  - {name: shared-memory, mountPath: /dev/shm}
            volumes:
              # Ray's object store, and the parameters and gradients of this pod's workers. It counts as memory.
              - {name: shared-memory, emptyDir: {medium: Memory, sizeLimit: 4Gi}}
