{{- /* deploy/kubernetes/daemonset/daemonset.yaml gives the reason for each setting. */}}
{{- $node := include "kubelet-ready.node" . | fromYaml }}
{{- $defaultLimit := dict "limits" (dict "memory" (ternary "256Mi" "64Mi" (not (empty $node.chrootPlugin)))) }}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: {{ include "kubelet-ready.name" . }}
  namespace: {{ .Release.Namespace }}
  labels:
    {{- include "kubelet-ready.labels" (list . dict) | nindent 4 }}
spec:
  selector:
    matchLabels:
      {{- include "kubelet-ready.selector" . | nindent 6 }}
  updateStrategy:
    type: RollingUpdate
    rollingUpdate:
      maxUnavailable: 25%
      maxSurge: 0
  template:
    metadata:
      labels:
        {{- include "kubelet-ready.labels" (list . .Values.podLabels) | nindent 8 }}
      {{- $scrape := ternary dict (dict "prometheus.io/scrape" "true" "prometheus.io/port" (toString .Values.port)) .Values.podMonitor.enabled }}
      {{- with merge dict .Values.podAnnotations $scrape }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      hostNetwork: true
      dnsPolicy: Default
      automountServiceAccountToken: false
      enableServiceLinks: false
      priorityClassName: {{ quote .Values.priorityClassName }}
      {{- with .Values.imagePullSecrets }}
      imagePullSecrets:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      nodeSelector:
        {{- toYaml .Values.nodeSelector | nindent 8 }}
      {{- if not .Values.controlPlanes }}
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
              - matchExpressions:
                  - key: node-role.kubernetes.io/control-plane
                    operator: DoesNotExist
                  - key: node-role.kubernetes.io/master
                    operator: DoesNotExist
      {{- end }}
      tolerations:
        {{- toYaml .Values.tolerations | nindent 8 }}
      containers:
        - name: kubelet-ready
          image: {{ printf "%s:%s" .Values.image.repository .Values.image.tag | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - serve
            - --listen=[$(POD_IP)]:{{ .Values.port }}
            {{- range .Values.extraArgs }}
            - {{ quote . }}
            {{- end }}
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
            {{- with .Values.require }}
            - name: KUBELET_READY_REQUIRE
              value: {{ join "," . | quote }}
            {{- end }}
            {{- if $node.chrootPlugin }}
            - name: KUBELET_READY_CHROOT_PLUGIN
              value: "true"
            {{- end }}
            {{- with .Values.extraEnv }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          ports:
            - name: http
              containerPort: {{ .Values.port }}
          readinessProbe:
            httpGet:
              path: /readyz?exclude=server
              port: http
            periodSeconds: 5
            timeoutSeconds: 3
            failureThreshold: 2
          livenessProbe:
            httpGet:
              path: /livez
              port: http
            periodSeconds: 10
            timeoutSeconds: 3
            failureThreshold: 3
          terminationMessagePolicy: FallbackToLogsOnError
          resources:
            {{- merge (deepCopy .Values.resources) $defaultLimit | toYaml | nindent 12 }}
          securityContext:
            runAsUser: 0
            runAsGroup: 0
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
              {{- if $node.chrootPlugin }}
              add: [SYS_CHROOT]
              {{- end }}
            seccompProfile:
              type: RuntimeDefault
          volumeMounts:
            {{- range $i, $path := $node.mounts }}
            - name: host-{{ $i }}
              mountPath: {{ print "/host" $path | quote }}
              readOnly: true
              mountPropagation: HostToContainer
            {{- end }}
            {{- range $node.hide }}
            - name: cover
              mountPath: {{ print "/host" . | quote }}
              readOnly: true
            {{- end }}
            {{- if $node.chrootPlugin }}
            - name: dev-null
              mountPath: /host/dev/null
            - name: dev-urandom
              mountPath: /host/dev/urandom
              readOnly: true
            {{- end }}
      volumes:
        {{- range $i, $path := $node.mounts }}
        - name: host-{{ $i }}
          hostPath:
            path: {{ quote $path }}
            type: Directory
        {{- end }}
        {{- if $node.hide }}
        - name: cover
          emptyDir: {}
        {{- end }}
        {{- if $node.chrootPlugin }}
        - name: dev-null
          hostPath:
            path: /dev/null
            type: CharDevice
        - name: dev-urandom
          hostPath:
            path: /dev/urandom
            type: CharDevice
        {{- end }}
