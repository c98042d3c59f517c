# For promtool test rules. The clock starts at 0, so an expiry is in seconds from the start.
rule_files: [../../../deploy/prometheus/rules.yaml]
tests:
  - name: a rejected credential, but no blip and no outage
    interval: 1m
    input_series:
      - {series: 'kubelet_ready_reason{node="a",reason="Unauthorized"}', values: 1x10}
      - {series: 'kubelet_ready_reason{node="b",reason="Unauthorized"}', values: 1 1 stale}
      - {series: 'kubelet_ready_reason{node="c",reason="ServerUnreachable"}', values: 1x10}
      - {series: 'kubelet_ready_reason{node="d",reason="Ready"}', values: 1x10}
    alert_rule_test:
      - {alertname: KubeletCredentialBroken, eval_time: 4m}
      - alertname: KubeletCredentialBroken
        eval_time: 6m
        exp_alerts:
          - exp_labels: {node: a, reason: Unauthorized, severity: critical}
            exp_annotations:
              summary: "a is not ready: Unauthorized."
              description: &doctor "On that node, run: sudo kubelet-ready doctor"

  - name: one node cut off, and then all of them
    interval: 1m
    input_series:
      - {series: 'kubelet_ready_reason{node="a",reason="ServerUnreachable"}', values: 1x30}
      - {series: 'kubelet_ready_status{node="a"}', values: 0x30}
      - {series: 'kubelet_ready_status{node="b"}', values: 1x12 0x18}
      - {series: 'kubelet_ready_status{node="c"}', values: 1x12 0x18}
    alert_rule_test:
      - alertname: KubeletCannotReachAPIServer
        eval_time: 11m
        exp_alerts:
          - exp_labels: {node: a, reason: ServerUnreachable, severity: warning}
            exp_annotations: {summary: "a cannot reach the API server, though most nodes can.", description: *doctor}
      - {alertname: KubeletCannotReachAPIServer, eval_time: 30m}

  - name: a warning, from a target without a node label
    interval: 1m
    input_series:
      - {series: 'kubelet_ready_warning{instance="192.0.2.1:10281",reason="NotRotating"}', values: 1x70}
    alert_rule_test:
      - {alertname: KubeletCredentialWarning, eval_time: 50m}
      - alertname: KubeletCredentialWarning
        eval_time: 61m
        exp_alerts:
          - exp_labels: {instance: "192.0.2.1:10281", reason: NotRotating, severity: warning}
            exp_annotations: {summary: "192.0.2.1:10281 works for now, but has NotRotating.", description: *doctor}

  - name: a bad backend, which two nodes meet
    interval: 1m
    input_series:
      - {series: 'kubelet_ready_warning{node="a",reason="BackendUnhealthy"}', values: 1x70}
      - {series: 'kubelet_ready_warning{node="b",reason="BackendUnhealthy"}', values: 1x70}
    alert_rule_test:
      - {alertname: KubeletCredentialWarning, eval_time: 61m}
      - {alertname: KubeletAPIServerBackendUnhealthy, eval_time: 50m}
      - alertname: KubeletAPIServerBackendUnhealthy
        eval_time: 61m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: On 2 nodes, some connections to the API server fail and others work.
              description: "One server behind the load balancer may be down or expired. On each control plane, run: sudo kubelet-ready doctor"

  - name: certificates with 10 minutes, 6 days and 30 days left
    interval: 1m
    input_series:
      - {series: 'kubelet_ready_certificate_expiration_timestamp_seconds{node="a"}', values: 600x70}
      - {series: 'kubelet_ready_certificate_expiration_timestamp_seconds{node="b"}', values: 518400x70}
      - {series: 'kubelet_ready_certificate_expiration_timestamp_seconds{node="c"}', values: 2592000x70}
      - {series: 'kubelet_ready_serving_certificate_expiration_timestamp_seconds{node="b"}', values: 2592000x70}
      - {series: 'kubelet_ready_serving_certificate_expiration_timestamp_seconds{node="c"}', values: 518400x70}
    alert_rule_test:
      - {alertname: KubeletCertificateExpired, eval_time: 9m}
      - alertname: KubeletCertificateExpired
        eval_time: 11m
        exp_alerts:
          - exp_labels: {node: a, severity: critical}
            exp_annotations: {summary: "The kubelet's client certificate on a has expired.", description: *doctor}
      - {alertname: KubeletCertificateExpiresSoon, eval_time: 50m}
      - alertname: KubeletCertificateExpiresSoon
        eval_time: 61m
        exp_alerts:
          - exp_labels: {node: b, severity: warning}
            exp_annotations: {summary: "The kubelet's client certificate on b expires within a week.", description: *doctor}
      - {alertname: KubeletServingCertificateExpiresSoon, eval_time: 50m}
      - alertname: KubeletServingCertificateExpiresSoon
        eval_time: 61m
        exp_alerts:
          - exp_labels: {node: c, severity: warning}
            exp_annotations:
              summary: "The kubelet's serving certificate on c expires within a week, or has expired."
              description: "Look for a CSR to approve: kubectl get csr --field-selector spec.signerName=kubernetes.io/kubelet-serving"

  - name: certificates that last 30 days, with 5 days and 2 days left
    interval: 1m
    input_series:
      - {series: 'kubelet_ready_certificate_not_before_timestamp_seconds{node="a"}', values: -2160000x70}
      - {series: 'kubelet_ready_certificate_expiration_timestamp_seconds{node="a"}', values: 432000x70}
      - {series: 'kubelet_ready_certificate_not_before_timestamp_seconds{node="b"}', values: -2419200x70}
      - {series: 'kubelet_ready_certificate_expiration_timestamp_seconds{node="b"}', values: 172800x70}
      - {series: 'kubelet_ready_serving_certificate_not_before_timestamp_seconds{node="a"}', values: -2160000x70}
      - {series: 'kubelet_ready_serving_certificate_expiration_timestamp_seconds{node="a"}', values: 432000x70}
    alert_rule_test:
      - {alertname: KubeletServingCertificateExpiresSoon, eval_time: 61m}
      - alertname: KubeletCertificateExpiresSoon
        eval_time: 61m
        exp_alerts:
          - exp_labels: {node: b, severity: warning}
            exp_annotations: {summary: "The kubelet's client certificate on b expires within a week.", description: *doctor}

  - name: CAs of ten years with 40 days, 20 days and nothing left, and one of 30 days with 20 left
    interval: 1m
    input_series:
      - {series: 'kubelet_ready_ca_not_before_timestamp_seconds{node="a"}', values: -311904000x70}
      - {series: 'kubelet_ready_ca_expiration_timestamp_seconds{node="a"}', values: 3456000x70}
      - {series: 'kubelet_ready_ca_not_before_timestamp_seconds{node="b"}', values: -313632000x70}
      - {series: 'kubelet_ready_ca_expiration_timestamp_seconds{node="b"}', values: 1728000x70}
      - {series: 'kubelet_ready_ca_not_before_timestamp_seconds{node="c"}', values: -315360000x70}
      - {series: 'kubelet_ready_ca_expiration_timestamp_seconds{node="c"}', values: 0x70}
      - {series: 'kubelet_ready_ca_not_before_timestamp_seconds{node="d"}', values: -864000x70}
      - {series: 'kubelet_ready_ca_expiration_timestamp_seconds{node="d"}', values: 1728000x70}
    alert_rule_test:
      - {alertname: KubeletCAExpiresSoon, eval_time: 50m}
      - alertname: KubeletCAExpiresSoon
        eval_time: 61m
        exp_alerts:
          - exp_labels: {node: b, severity: warning}
            exp_annotations:
              summary: "The CA in the kubelet's kubeconfig on b expires within 30 days, or has expired."
              description: *doctor
          - exp_labels: {node: c, severity: warning}
            exp_annotations:
              summary: "The CA in the kubelet's kubeconfig on c expires within 30 days, or has expired."
              description: *doctor

  - name: API servers with 20 days, 40 days and nothing left of a year, and one with 3 hours left of a day
    interval: 1m
    input_series:
      - {series: 'kubelet_ready_server_certificate_not_before_timestamp_seconds{cluster="x",node="a"}', values: -29808000x70}
      - {series: 'kubelet_ready_server_certificate_expiration_timestamp_seconds{cluster="x",node="a"}', values: 1728000x70}
      - {series: 'kubelet_ready_server_certificate_not_before_timestamp_seconds{cluster="x",node="b"}', values: -29808000x70}
      - {series: 'kubelet_ready_server_certificate_expiration_timestamp_seconds{cluster="x",node="b"}', values: 1728000x70}
      - {series: 'kubelet_ready_server_certificate_not_before_timestamp_seconds{cluster="y",node="c"}', values: -28080000x70}
      - {series: 'kubelet_ready_server_certificate_expiration_timestamp_seconds{cluster="y",node="c"}', values: 3456000x70}
      - {series: 'kubelet_ready_server_certificate_not_before_timestamp_seconds{node="d"}', values: -31536060x70}
      - {series: 'kubelet_ready_server_certificate_expiration_timestamp_seconds{node="d"}', values: -60x70}
      - {series: 'kubelet_ready_server_certificate_not_before_timestamp_seconds{cluster="z",node="e"}', values: -75600x70}
      - {series: 'kubelet_ready_server_certificate_expiration_timestamp_seconds{cluster="z",node="e"}', values: 10800x70}
    alert_rule_test:
      - alertname: KubeletAPIServerCertificateExpiresSoon
        eval_time: 0m
        exp_alerts:
          - exp_labels: {cluster: x, severity: warning}
            exp_annotations:
              summary: "The certificate of an API server expires in 20d 0h 0m 0s."
              description: &each "The other certificates of its control plane usually expire with it. On each control plane, run: sudo kubelet-ready doctor"
          - exp_labels: {severity: warning}
            exp_annotations: {summary: "The certificate of an API server has expired.", description: *each}

  - name: an API server that renews a certificate of an hour after 50 minutes
    interval: 10m
    input_series:
      - {series: 'kubelet_ready_server_certificate_not_before_timestamp_seconds{node="a"}', values: 0x4 3000x4}
      - {series: 'kubelet_ready_server_certificate_expiration_timestamp_seconds{node="a"}', values: 3600x4 6600x4}
    alert_rule_test:
      - {alertname: KubeletAPIServerCertificateExpiresSoon, eval_time: 40m}
      - {alertname: KubeletAPIServerCertificateExpiresSoon, eval_time: 70m}
