apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: warren-worker
spec:
  maxUnavailable: 25%
  # In a broker outage no worker is ready, which must not keep a node from being drained.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: warren-worker}
