{{- define "kubelet-ready.name" -}}
{{- if contains .Chart.Name .Release.Name }}{{ .Release.Name }}{{ else }}{{ printf "%s-%s" .Release.Name .Chart.Name | trunc 63 | trimSuffix "-" }}{{ end }}
{{- end }}

{{- define "kubelet-ready.selector" -}}
app.kubernetes.io/name: {{ .Chart.Name }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{/* Takes the chart's context and further labels. The selector's own cannot be replaced. */}}
{{- define "kubelet-ready.labels" -}}
{{- $chart := index . 0 }}
{{- $usual := dict "app.kubernetes.io/managed-by" $chart.Release.Service }}
{{- merge (include "kubelet-ready.selector" $chart | fromYaml) (index . 1) $chart.Values.labels $usual | toYaml }}
{{- end }}

{{/* The distribution's row, with the values that replace parts of it. */}}
{{- define "kubelet-ready.node" -}}
{{- $row := get (.Files.Get "files/distributions.yaml" | fromYaml) .Values.distribution }}
{{- range $key := list "mounts" "hide" "chrootPlugin" }}
{{- $value := index $.Values $key }}
{{- if not (kindIs "invalid" $value) }}
{{- $_ := set $row $key $value }}
{{- end }}
{{- end }}
{{- toYaml $row }}
{{- end }}
