# The DaemonSet alone. sidecar/ is an example to copy from, and static-pod.yaml
# belongs in a node's manifest directory.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - daemonset
