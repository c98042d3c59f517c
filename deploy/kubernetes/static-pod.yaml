# A static pod that stays in Init until the kubelet's credential works.
# Copy it to /etc/kubernetes/manifests. See docs/init-container.md.
#
# Never gate a pod that the kubelet needs in order to reach the API server:
# kube-apiserver, etcd, or a local load balancer such as kube-vip or HAProxy.
apiVersion: v1
kind: Pod
metadata:
  name: gated-agent
  namespace: kube-system
spec:
  # Reach the API server as the kubelet does, and need no network plugin.
  hostNetwork: true
  dnsPolicy: Default
  automountServiceAccountToken: false
  enableServiceLinks: false
  priorityClassName: system-node-critical
  initContainers:
    - name: kubelet-ready
      image: localhost/kubelet-ready:dev
      args:
        - wait
        # A timeout would only add the kubelet's restart backoff to the wait.
        - --timeout=0
      # These are variables, not flags, so that they also hold for kubectl exec.
      env:
        - name: KUBELET_READY_HOST_ROOT
          value: /host
        - name: KUBELET_READY_NODE_NAME
          valueFrom:
            fieldRef:
              fieldPath: spec.nodeName
      terminationMessagePolicy: FallbackToLogsOnError
      resources:
        requests:
          cpu: 5m
          memory: 32Mi
        limits:
          memory: 64Mi
      securityContext:
        # The key belongs to root, who needs no capability to read it.
        runAsUser: 0
        runAsGroup: 0
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        capabilities:
          drop: [ALL]
        seccompProfile:
          type: RuntimeDefault
      volumeMounts:
        # Without HostToContainer, this container would keep other pods'
        # volumes mounted after the node has let go of them.
        - name: etc-kubernetes
          mountPath: /host/etc/kubernetes
          readOnly: true
          mountPropagation: HostToContainer
        - name: var-lib-kubelet
          mountPath: /host/var/lib/kubelet
          readOnly: true
          mountPropagation: HostToContainer
        # Cover other pods' secrets and volumes: readOnly stops at a mount point.
        - name: cover
          mountPath: /host/var/lib/kubelet/pods
          readOnly: true
        - name: cover
          mountPath: /host/var/lib/kubelet/plugins
          readOnly: true
  containers:
    # A stand-in: put your own container here.
    - name: agent
      image: busybox:1.37
      command: [/bin/busybox, sleep, inf]
      securityContext:
        runAsUser: 65534
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        capabilities:
          drop: [ALL]
  volumes:
    # On a control plane, this also holds the cluster's CA key and admin.conf.
    - name: etc-kubernetes
      hostPath:
        path: /etc/kubernetes
        type: Directory
    # The parent of pki, because kubeadm reset deletes pki itself and a mount
    # of a deleted directory stays empty.
    - name: var-lib-kubelet
      hostPath:
        path: /var/lib/kubelet
        type: Directory
    - name: cover
      emptyDir: {}
