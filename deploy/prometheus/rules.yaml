# Alerts on the metrics of kubelet-ready serve. See docs/http.md.
# They name a node by the label "node", or else by the scraped address.
groups:
  - name: kubelet-ready
    rules:
      # An outage of the API server is left to that server's own alert.
      - alert: KubeletCredentialBroken
        expr: kubelet_ready_reason{reason!~"Ready|Starting|ServerUnreachable|ServerError"} == 1
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: "{{ or $labels.node $labels.instance }} is not ready: {{ $labels.reason }}."
          description: &doctor "On that node, run: sudo kubelet-ready doctor"
      - alert: KubeletCannotReachAPIServer
        expr: kubelet_ready_reason{reason=~"ServerUnreachable|ServerError"} == 1 and on () avg(kubelet_ready_status) > 0.5
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "{{ or $labels.node $labels.instance }} cannot reach the API server, though most nodes can."
          description: *doctor
      - alert: KubeletCredentialWarning
        expr: kubelet_ready_warning{reason!="BackendUnhealthy"} == 1
        for: 1h
        labels:
          severity: warning
        annotations:
          summary: "{{ or $labels.node $labels.instance }} works for now, but has {{ $labels.reason }}."
          description: *doctor
      # Every node meets a bad backend, so this is one alert for all of them.
      - alert: KubeletAPIServerBackendUnhealthy
        expr: count(kubelet_ready_warning{reason="BackendUnhealthy"} == 1)
        for: 1h
        labels:
          severity: warning
        annotations:
          summary: "On {{ $value }} nodes, some connections to the API server fail and others work."
          description: "One server behind the load balancer may be down or expired. On each control plane, run: sudo kubelet-ready doctor"
      # An expiry is no blip, so this does not wait.
      - alert: KubeletCertificateExpired
        expr: kubelet_ready_certificate_expiration_timestamp_seconds < time()
        labels:
          severity: critical
        annotations:
          summary: "The kubelet's client certificate on {{ or $labels.node $labels.instance }} has expired."
          description: *doctor
      # A kubelet renews a certificate before its last tenth, so the next two are silent until then.
      - alert: KubeletCertificateExpiresSoon
        expr: |
          0 < (kubelet_ready_certificate_expiration_timestamp_seconds - time()) < 7 * 86400
          unless
          (kubelet_ready_certificate_expiration_timestamp_seconds - time()) * 10
            > kubelet_ready_certificate_expiration_timestamp_seconds
            - kubelet_ready_certificate_not_before_timestamp_seconds
        for: 1h
        labels:
          severity: warning
        annotations:
          summary: "The kubelet's client certificate on {{ or $labels.node $labels.instance }} expires within a week."
          description: *doctor
      - alert: KubeletServingCertificateExpiresSoon
        expr: |
          (kubelet_ready_serving_certificate_expiration_timestamp_seconds - time()) < 7 * 86400
          unless
          (kubelet_ready_serving_certificate_expiration_timestamp_seconds - time()) * 10
            > kubelet_ready_serving_certificate_expiration_timestamp_seconds
            - kubelet_ready_serving_certificate_not_before_timestamp_seconds
        for: 1h
        labels:
          severity: warning
        annotations:
          summary: "The kubelet's serving certificate on {{ or $labels.node $labels.instance }} expires within a week, or has expired."
          description: "Look for a CSR to approve: kubectl get csr --field-selector spec.signerName=kubernetes.io/kubelet-serving"
      # Nothing renews a CA by itself, and replacing one takes planning.
      - alert: KubeletCAExpiresSoon
        expr: |
          (kubelet_ready_ca_expiration_timestamp_seconds - time()) < 30 * 86400
          unless
          (kubelet_ready_ca_expiration_timestamp_seconds - time()) * 10
            > kubelet_ready_ca_expiration_timestamp_seconds - kubelet_ready_ca_not_before_timestamp_seconds
        for: 1h
        labels:
          severity: warning
        annotations:
          summary: "The CA in the kubelet's kubeconfig on {{ or $labels.node $labels.instance }} expires within 30 days, or has expired."
          description: *doctor
      # Every node sees the API server's certificate, so this is one alert for each cluster. A server that renews a
      # short-lived certificate before its last tenth sets nothing off.
      - alert: KubeletAPIServerCertificateExpiresSoon
        expr: |
          min by (cluster) (
            (kubelet_ready_server_certificate_expiration_timestamp_seconds - time()) < 30 * 86400
            unless
            (kubelet_ready_server_certificate_expiration_timestamp_seconds - time()) * 10
              > kubelet_ready_server_certificate_expiration_timestamp_seconds
              - kubelet_ready_server_certificate_not_before_timestamp_seconds
          )
        labels:
          severity: warning
        annotations:
          summary: "The certificate of an API server {{ if gt $value 0.0 }}expires in {{ humanizeDuration $value }}{{ else }}has expired{{ end }}."
          description: "The other certificates of its control plane usually expire with it. On each control plane, run: sudo kubelet-ready doctor"
