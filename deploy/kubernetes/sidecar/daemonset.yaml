# A node agent with kubelet-ready as its native sidecar (Kubernetes 1.29 or
# later). The agent starts once the kubelet's credential works, and the pod is
# Ready only while it does. See docs/readiness-probe.md.
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: agent-with-sidecar
  namespace: kube-system
  labels:
    app.kubernetes.io/name: agent-with-sidecar
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: agent-with-sidecar
  template:
    metadata:
      labels:
        app.kubernetes.io/name: agent-with-sidecar
    spec:
      # Reach the API server as the kubelet does, and need no network plugin.
      hostNetwork: true
      dnsPolicy: Default
      automountServiceAccountToken: false
      enableServiceLinks: false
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
      initContainers:
        - name: kubelet-ready
          image: localhost/kubelet-ready:dev
          restartPolicy: Always
          args:
            - serve
            # Each such pod on a node needs its own port. 10281 is the
            # kubelet-ready DaemonSet's.
            - --listen=127.0.0.1:10282
          # These are variables, not flags, so that they also hold for kubectl exec.
          env:
            - name: KUBELET_READY_HOST_ROOT
              value: /host
            - name: KUBELET_READY_NODE_NAME
              valueFrom:
                fieldRef:
                  fieldPath: spec.nodeName
          # Holds the agent back. After five minutes the sidecar is restarted,
          # and the agent goes on waiting.
          startupProbe:
            httpGet:
              host: 127.0.0.1
              port: 10282
              path: /readyz
            periodSeconds: 1
            failureThreshold: 300
          readinessProbe:
            httpGet:
              host: 127.0.0.1
              port: 10282
              # An outage of the API server says nothing about this node.
              path: /readyz?exclude=server
            periodSeconds: 5
            timeoutSeconds: 3
            failureThreshold: 2
          livenessProbe:
            httpGet:
              host: 127.0.0.1
              port: 10282
              path: /livez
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
