# The base, scaled by KEDA. This alone needs the broker's management plugin, and a user with its `monitoring` tag:
#
#   echo -n 'https://USER:PASSWORD@HOST:15671/VHOST' >management.txt
#   kubectl create secret generic warren-management --from-file=url=management.txt
#   kubectl apply -k deploy/kubernetes/keda
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../base
  - scaling.yaml
patches:
  # Otherwise each apply would undo the scaling.
  - target: {kind: Deployment, name: warren-worker}
    patch: '[{"op": "remove", "path": "/spec/replicas"}]'
