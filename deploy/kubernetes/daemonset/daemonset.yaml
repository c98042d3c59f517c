# One pod on each worker, Ready while that node's kubelet credential works.
# See docs/readiness-probe.md.
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: kubelet-ready
  namespace: kube-system
  labels:
    app.kubernetes.io/name: kubelet-ready
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: kubelet-ready
  updateStrategy:
    type: RollingUpdate
    rollingUpdate:
      # The pod of each broken node counts as unavailable, so a budget of one
      # would let a single node stall a rollout.
      maxUnavailable: 25%
      # Two pods on a node would need the same port.
      maxSurge: 0
  template:
    metadata:
      labels:
        app.kubernetes.io/name: kubelet-ready
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "10281"
    spec:
      # Reach the API server as the kubelet does, and need no network plugin.
      hostNetwork: true
      dnsPolicy: Default
      automountServiceAccountToken: false
      enableServiceLinks: false
      priorityClassName: system-node-critical
      nodeSelector:
        kubernetes.io/os: linux
      # Stay off control planes, where the mounts below reach the cluster's CA key.
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
              - matchExpressions:
                  - key: node-role.kubernetes.io/control-plane
                    operator: DoesNotExist
                  - key: node-role.kubernetes.io/master
                    operator: DoesNotExist
      tolerations:
        - operator: Exists
      containers:
        - name: kubelet-ready
          image: localhost/kubelet-ready:dev
          args:
            - serve
            # The node's own address, where probes and scrapers look for this
            # pod. The brackets suit IPv4 and IPv6 alike.
            - --listen=[$(POD_IP)]:10281
          # These are variables, not flags, so that they also hold for kubectl exec.
          env:
            - name: KUBELET_READY_HOST_ROOT
              value: /host
            - name: KUBELET_READY_NODE_NAME
              valueFrom:
                fieldRef:
                  fieldPath: spec.nodeName
            - name: POD_IP
              valueFrom:
                fieldRef:
                  fieldPath: status.podIP
          ports:
            - name: http
              containerPort: 10281
          readinessProbe:
            httpGet:
              # An outage of the API server says nothing about this node.
              path: /readyz?exclude=server
              port: http
            periodSeconds: 5
            timeoutSeconds: 3
            failureThreshold: 2
          # A bad credential never fails this. A mount that the node has deleted
          # does, and the restart mounts its replacement.
          livenessProbe:
            httpGet:
              path: /livez
              port: http
            periodSeconds: 10
            timeoutSeconds: 3
            failureThreshold: 3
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
