# The DaemonSet for k3s, which keeps the kubelet's files in one directory.
# For RKE2, replace k3s with rke2 in all three paths.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../daemonset
patches:
  - target:
      kind: DaemonSet
      name: kubelet-ready
    patch: |-
      # This directory also holds the keys of k3s's other node components.
      - op: replace
        path: /spec/template/spec/volumes
        value:
          - name: agent
            hostPath:
              path: /var/lib/rancher/k3s/agent
              type: Directory
          - name: cover
            emptyDir: {}
      - op: replace
        path: /spec/template/spec/containers/0/volumeMounts
        value:
          - name: agent
            mountPath: /host/var/lib/rancher/k3s/agent
            readOnly: true
            mountPropagation: HostToContainer
          # Cover containerd's store, which holds the files of every container.
          - name: cover
            mountPath: /host/var/lib/rancher/k3s/agent/containerd
            readOnly: true
