{{- if .Values.networkPolicy.enabled }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ .Release.Name }}-replica
  labels: {{- include "forkpen.labels" . | nindent 4 }}
spec:
  podSelector:
    matchLabels: {{- include "forkpen.selector" (list . "replica") | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
  - ports: [{port: 7412}]
    from:
    {{- range list "replica" "node" }}
    - podSelector:
        matchLabels: {{- include "forkpen.selector" (list $ .) | nindent 10 }}
    {{- end }}
  - ports: [{port: 7411}]
    {{- with .Values.networkPolicy.apiFrom }}
    from: {{ toJson . }}
    {{- end }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ .Release.Name }}-node
  labels: {{- include "forkpen.labels" . | nindent 4 }}
spec:
  podSelector:
    matchLabels: {{- include "forkpen.selector" (list . "node") | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
  - ports: [{port: 7412}]
    from:
    - podSelector:
        matchLabels: {{- include "forkpen.selector" (list . "replica") | nindent 10 }}
  {{- with .Values.networkPolicy.metricsFrom }}
  - ports: [{port: 7411}]
    from: {{ toJson . }}
  {{- end }}
{{- end }}
