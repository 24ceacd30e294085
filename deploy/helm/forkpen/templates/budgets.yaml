{{- range $role, $own := dict "replica" .Values.replicas "node" .Values.nodes }}
{{- if not (kindIs "invalid" $own.maxUnavailable) }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ $.Release.Name }}-{{ $role }}
  labels: {{- include "forkpen.labels" $ | nindent 4 }}
spec:
  maxUnavailable: {{ toJson $own.maxUnavailable }}
  selector:
    matchLabels: {{- include "forkpen.selector" (list $ $role) | nindent 6 }}
{{- end }}
{{- end }}
