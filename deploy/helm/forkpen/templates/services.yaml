apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}
  labels: {{- include "forkpen.selector" (list . "replica") | nindent 4 }}
  annotations: {{ toJson .Values.service.annotations }}
spec:
  type: {{ .Values.service.type }}
  selector: {{- include "forkpen.selector" (list . "replica") | nindent 4 }}
  ports:
  - {name: api, port: {{ .Values.service.port }}, targetPort: api}
---
# For Prometheus. The replicas find the nodes by their leases.
apiVersion: v1
kind: Service
metadata:
  name: {{ include "forkpen.nodes" . }}
  labels: {{- include "forkpen.selector" (list . "node") | nindent 4 }}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {{- include "forkpen.selector" (list . "node") | nindent 4 }}
  ports:
  - {name: metrics, port: 7411, targetPort: metrics}
