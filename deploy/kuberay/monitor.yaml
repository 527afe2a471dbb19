# A Ray cluster for the KubeRay operator, with the supervisor beside its head.
# Build the image with: --build-arg EXTRAS=reports,fleet --build-arg ALSO='ray[default]'
# (KubeRay's probes ask Ray's agent, which the plain package lacks.)
# Ray requires one token on every node and in the supervisor. Create it first:
#   kubectl create secret generic monitor-ray --from-literal=auth_token="$(openssl rand -hex 32)"
apiVersion: v1
kind: ConfigMap
metadata:
  name: monitor
data:
  monitor.yaml: |
    channels:
      - id: news
        source: rtsp://monitor:${NEWS_PASSWORD}@encoder.example/news
    watchlist:
      - folder: /var/lib/monitor/clips
    state_dir: /var/lib/monitor/state
    ray: auto
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: monitor
spec:
  # SQLite needs a block volume, not a network share.
  accessModes: [ReadWriteOnce]
  resources:
    requests: {storage: 50Gi}
---
apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: monitor
spec:
  rayVersion: "2.61.0"
  authOptions: {mode: token, secretName: monitor-ray}
  headGroupSpec:
    rayStartParams: {num-cpus: "0"}
    template:
      spec:
        securityContext: {runAsNonRoot: true, fsGroup: 1000}
        containers:
          - name: ray-head
            image: registry.example/broadcast-monitor:fleet
            env: &token
              - name: RAY_AUTH_TOKEN
                valueFrom:
                  secretKeyRef: {name: monitor-ray, key: auth_token}
              # At Ray's default of 15, other processes starve the workers that read live air.
              - {name: RAY_worker_niceness, value: "0"}
            resources:
              requests: {cpu: "1", memory: 4Gi}
              limits: {memory: 4Gi}
            volumeMounts:
              - {name: ray, mountPath: /tmp/ray}
          - name: monitor
            image: registry.example/broadcast-monitor:fleet
            env: *token
            envFrom:
              - secretRef: {name: monitor}
            resources:
              requests: {cpu: "1", memory: 4Gi}
              limits: {memory: 4Gi}
            volumeMounts:
              # The supervisor reaches Ray through the sockets in /tmp/ray.
              - {name: ray, mountPath: /tmp/ray}
              - {name: config, mountPath: /etc/monitor}
              - {name: state, mountPath: /var/lib/monitor}
        volumes:
          - {name: ray, emptyDir: {}}
          - {name: config, configMap: {name: monitor}}
          - {name: state, persistentVolumeClaim: {claimName: monitor}}
  workerGroupSpecs:
    - groupName: channels
      replicas: 3
      minReplicas: 3
      maxReplicas: 3
      rayStartParams: {}
      template:
        spec:
          securityContext: {runAsNonRoot: true}
          containers:
            - name: ray-worker
              image: registry.example/broadcast-monitor:fleet
              env: *token
              resources:
                requests: {cpu: "4", memory: 8Gi}
                limits: {cpu: "4", memory: 8Gi}
---
# The token and sources' passwords are not encrypted, so only the cluster's own pods may connect.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: monitor
spec:
  podSelector:
    matchLabels: {ray.io/cluster: monitor}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels: {ray.io/cluster: monitor}
