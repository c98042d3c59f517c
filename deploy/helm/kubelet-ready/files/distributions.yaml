# What the pod mounts from each distribution's nodes, and what it covers inside that.
# A directory above pki is mounted, not pki itself: a reset deletes that, and a
# mount of a deleted directory stays empty.
kubeadm:
  mounts: [/etc/kubernetes, /var/lib/kubelet]
  hide: &volumes [/var/lib/kubelet/pods, /var/lib/kubelet/plugins]
k3s:
  mounts: [/var/lib/rancher/k3s/agent]
  hide: [/var/lib/rancher/k3s/agent/containerd]
rke2:
  mounts: [/var/lib/rancher/rke2/agent]
  hide: [/var/lib/rancher/rke2/agent/containerd]
k0s:
  mounts: [/var/lib/k0s]
  hide: [/var/lib/k0s/containerd, /var/lib/k0s/kubelet/pods, /var/lib/k0s/kubelet/plugins]
eks:
  # The plugin is a program of the host's, and needs its libraries and settings.
  mounts: [/var/lib/kubelet, /etc, /usr, /bin, /lib, /lib64]
  hide: *volumes
  chrootPlugin: true
gke:
  mounts: [/var/lib/kubelet, /etc/srv/kubernetes/pki]
  hide: *volumes
aks:
  # Not all of /etc/kubernetes, which holds the cloud's credential.
  mounts: [/var/lib/kubelet, /etc/kubernetes/certs]
  hide: *volumes
