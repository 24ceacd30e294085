{{/* Those that take a list want the root and a role: replica, node or keys. */}}

{{- define "forkpen.selector" -}}
app.kubernetes.io/name: forkpen
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{- define "forkpen.labels" -}}
app.kubernetes.io/name: forkpen
app.kubernetes.io/instance: {{ .Release.Name | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
helm.sh/chart: {{ printf "%s-%s" .Chart.Name .Chart.Version | replace "+" "_" }}
{{- end }}

{{- define "forkpen.nodes" -}}
{{- if gt (len .Release.Name) 47 }}{{ fail "the release's name has more than 47 characters, which leaves no room for its pods' names" }}{{ end -}}
{{ .Release.Name }}-node
{{- end }}

{{- define "forkpen.keys" -}}
{{ .Values.keys.existingSecret | default (printf "%s-keys" .Release.Name) }}
{{- end }}

{{- define "forkpen.host" -}}
{{ .Values.domain | splitList ":" | first }}
{{- end }}

{{/* The domain with the port that clients use. */}}
{{- define "forkpen.domain" -}}
{{- if contains ":" .Values.domain -}}
{{ .Values.domain }}
{{- else if .Values.ingress.enabled -}}
{{ .Values.domain }}:{{ if or .Values.ingress.tlsSecret .Values.tls.existingSecret }}443{{ else }}80{{ end }}
{{- else -}}
{{ .Values.domain | default "localhost" }}:{{ .Values.service.port }}
{{- end }}
{{- end }}
