{{- $own := .Values.replicas }}
{{- $health := printf "{path: /health, port: api, scheme: %s}" (ternary "HTTP" "HTTPS" (empty .Values.tls.existingSecret)) }}
# A replica that comes back under its name goes on with its jobs.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ .Release.Name }}
  labels: {{- include "forkpen.labels" . | nindent 4 }}
spec:
  serviceName: {{ .Release.Name }}
  replicas: {{ $own.count }}
  podManagementPolicy: Parallel
  selector:
    matchLabels: {{- include "forkpen.selector" (list . "replica") | nindent 6 }}
  template:
    metadata:
      labels: {{- include "forkpen.selector" (list . "replica") | nindent 8 }}
      annotations: {{ toJson $own.podAnnotations }}
    spec:
      serviceAccountName: {{ .Release.Name }}
      terminationGracePeriodSeconds: 45
      {{- include "forkpen.placement" (list . "replica" $own) | nindent 6 }}
      {{- include "forkpen.unprivilegedPod" . | nindent 6 }}
      containers:
      - name: forkpen
        {{- include "forkpen.image" . | nindent 8 }}
        {{- include "forkpen.unprivilegedContainer" . | nindent 8 }}
        args: [serve]
        env:
        {{- include "forkpen.env" (list . "replica" $own) | nindent 8 }}
        - name: FORKPEN_DATABASE
          valueFrom:
            secretKeyRef:
              name: {{ required "database.existingSecret is required: a Secret with PostgreSQL's URL" .Values.database.existingSecret | quote }}
              key: {{ quote .Values.database.key }}
        - {name: FORKPEN_DOMAIN, value: {{ include "forkpen.domain" . | quote }}}
        {{- if .Values.tls.existingSecret }}
        - {name: FORKPEN_TLS_CERT, value: /etc/forkpen/tls/tls.crt}
        - {name: FORKPEN_TLS_KEY, value: /etc/forkpen/tls/tls.key}
        {{- end }}
        ports:
        - {name: api, containerPort: 7411}
        - {name: peers, containerPort: 7412}
        # /health stays 200 while PostgreSQL or the bucket is away, so that clients are told why and no pod restarts.
        startupProbe: {httpGet: {{ $health }}, periodSeconds: 1, timeoutSeconds: 5, failureThreshold: 600}
        readinessProbe: {httpGet: {{ $health }}, periodSeconds: 5, timeoutSeconds: 5}
        livenessProbe: {httpGet: {{ $health }}, periodSeconds: 20, timeoutSeconds: 10, failureThreshold: 6}
        # It serves until the Service has dropped it.
        lifecycle: {preStop: {sleep: {seconds: 5}}}
        terminationMessagePolicy: FallbackToLogsOnError
        resources: {{ toJson $own.resources }}
        volumeMounts:
        {{- include "forkpen.mounts" . | nindent 8 }}
        {{- if .Values.tls.existingSecret }}
        - {name: tls, mountPath: /etc/forkpen/tls, readOnly: true}
        {{- end }}
      volumes:
      - {name: home, emptyDir: {{ toJson $own.emptyDir }}}
      {{- include "forkpen.volumes" (list . "token.key" "receipt.key" "secret.key" "gateway-ca.pem" "cluster-ca.crt" "replica.pem") | nindent 6 }}
      {{- with .Values.tls.existingSecret }}
      - {name: tls, secret: {secretName: {{ quote . }}, defaultMode: 288}}
      {{- end }}
