# The DaemonSet for k3s, which keeps the kubelet's files in one directory.
# For RKE2, replace k3s with rke2 in both paths.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../daemonset
patches:
  - target:
      kind: DaemonSet
      name: kubelet-ready
    patch: |-
      # This directory also holds the keys of k3s's other node components, and
      # containerd's store with the files of every container.
      - op: replace
        path: /spec/template/spec/volumes
        value:
          - name: agent
            hostPath:
              path: /var/lib/rancher/k3s/agent
              type: Directory
      - op: replace
        path: /spec/template/spec/containers/0/volumeMounts
        value:
          - name: agent
            mountPath: /host/var/lib/rancher/k3s/agent
            readOnly: true
            mountPropagation: HostToContainer
