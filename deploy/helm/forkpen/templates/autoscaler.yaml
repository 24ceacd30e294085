{{- $own := .Values.autoscaling }}
{{- if $own.enabled }}
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: {{ include "forkpen.nodes" . }}
  labels: {{- include "forkpen.labels" . | nindent 4 }}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: StatefulSet, name: {{ include "forkpen.nodes" . }}}
  minReplicas: {{ $own.minNodes }}
  maxReplicas: {{ $own.maxNodes }}
  behavior: {{ toJson $own.behavior }}
  metrics:
  # One create that waits is over this, however many nodes there are. The behavior bounds the step.
  - type: External
    external:
      metric:
        name: forkpen_creates_queued
        selector: {matchLabels: {{ toJson $own.matchLabels }}}
      target: {type: Value, value: 500m}
  # This keeps the nodes of a fleet that is busy, and has no queue.
  - type: External
    external:
      metric:
        name: forkpen_sandboxes
        selector:
          matchLabels: {{ toJson $own.matchLabels }}
          matchExpressions: [{key: state, operator: NotIn, values: [paused, stopped]}]
      target: {type: AverageValue, averageValue: {{ int $own.sandboxesPerNode | quote }}}
{{- end }}
