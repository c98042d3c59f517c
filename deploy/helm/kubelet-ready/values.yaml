# Chooses the node's directories to mount: kubeadm, k3s, rke2, k0s, eks, gke or aks.
# files/distributions.yaml lists them.
distribution: kubeadm

# Each of these three replaces the distribution's own, unless it is null.
# The node's directories, mounted read-only below /host.
mounts: null
# Directories inside those that an empty one covers. Each must exist on the node.
hide: null
# Runs the kubeconfig's credential plugin inside /host. Adds the capability SYS_CHROOT.
chrootPlugin: null

# Further checks for readiness: node, heartbeat, node-ready, serving-certificate.
require: []
extraArgs: []
extraEnv: []

# Also run on control planes, where the mounts can reach the cluster's CA key.
controlPlanes: false

image:
  # There is no published image. Name your own copy.
  repository: localhost/kubelet-ready
  tag: dev
  pullPolicy: IfNotPresent
imagePullSecrets: []

# On the node's own address. There is no authentication, and no secret is served.
port: 10281

resources:
  requests:
    cpu: 5m
    memory: 32Mi
  limits:
    # The default is 64Mi, or 256Mi with chrootPlugin, since the plugin counts too.
    memory: null

priorityClassName: system-node-critical
nodeSelector:
  kubernetes.io/os: linux
tolerations:
  - operator: Exists
# Labels for every object, and for the pods alone.
labels: {}
podLabels: {}
podAnnotations: {}

# These two need the Prometheus Operator.
podMonitor:
  enabled: false
  interval: 30s
  labels: {}
prometheusRule:
  enabled: false
  labels: {}
