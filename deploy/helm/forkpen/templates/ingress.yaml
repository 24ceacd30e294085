{{- if .Values.ingress.enabled }}
{{- $host := include "forkpen.host" . | required "domain is required with ingress.enabled" }}
{{- $hosts := list $host (printf "*.%s" $host) }}
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: {{ .Release.Name }}
  labels: {{- include "forkpen.labels" . | nindent 4 }}
  annotations: {{ toJson .Values.ingress.annotations }}
spec:
  {{- with .Values.ingress.className }}
  ingressClassName: {{ quote . }}
  {{- end }}
  {{- with .Values.ingress.tlsSecret }}
  tls: [{secretName: {{ quote . }}, hosts: {{ toJson $hosts }}}]
  {{- end }}
  rules:
  {{- range $hosts }}
  - host: {{ quote . }}
    http:
      paths:
      - {path: /, pathType: Prefix, backend: {service: {name: {{ $.Release.Name }}, port: {name: api}}}}
  {{- end }}
{{- end }}
