{{- $own := .Values.nodes }}
{{- $memory := dict "memory" $own.memory }}
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ include "forkpen.nodes" . }}
  labels: {{- include "forkpen.labels" . | nindent 4 }}
spec:
  serviceName: {{ include "forkpen.nodes" . }}
  {{- if not .Values.autoscaling.enabled }}
  replicas: {{ $own.count }}
  {{- end }}
  # They start together, and are replaced one at a time, each once every replica has seen the last.
  podManagementPolicy: Parallel
  updateStrategy: {type: RollingUpdate}
  minReadySeconds: 3
  selector:
    matchLabels: {{- include "forkpen.selector" (list . "node") | nindent 6 }}
  template:
    metadata:
      labels: {{- include "forkpen.selector" (list . "node") | nindent 8 }}
      annotations: {{ toJson $own.podAnnotations }}
    spec:
      serviceAccountName: {{ .Release.Name }}
      terminationGracePeriodSeconds: {{ int $own.terminationGracePeriodSeconds }}
      {{- include "forkpen.placement" (list . "node" $own) | nindent 6 }}
      containers:
      - name: forkpen
        {{- include "forkpen.image" . | nindent 8 }}
        securityContext:
          runAsUser: 0
          readOnlyRootFilesystem: true
          {{- if $own.privileged }}
          privileged: true
          {{- else }}
          seccompProfile: {type: Unconfined} # the runtime's own forbids pivot_root
          appArmorProfile: {type: Unconfined} # the runtime's own forbids mounts
          capabilities:
            drop: [ALL]
            add: [
              SYS_ADMIN, # namespaces and mounts, and to make the container's cgroup writable
              NET_ADMIN, # the interface in the keeper's own network namespace
              SETUID, SETGID, SETFCAP, # the maps of gVisor's user namespaces
              SYS_CHROOT, CHOWN, DAC_OVERRIDE, FOWNER, FSETID, # to save and restore a disk's files, whoever owns them
            ]
          {{- end }}
        args: [node, serve]
        env: {{- include "forkpen.env" (list . "node" $own) | nindent 8 }}
        ports:
        - {name: metrics, containerPort: 7411}
        - {name: peers, containerPort: 7412}
        startupProbe: {httpGet: {path: /live, port: metrics}, periodSeconds: 1, timeoutSeconds: 5, failureThreshold: 120}
        readinessProbe: {httpGet: {path: /health, port: metrics}, periodSeconds: 2, timeoutSeconds: 5}
        # A restart ends every sandbox here, so a busy node gets minutes.
        livenessProbe: {httpGet: {path: /live, port: metrics}, periodSeconds: 30, timeoutSeconds: 20, failureThreshold: 6}
        terminationMessagePolicy: FallbackToLogsOnError
        resources: {{ mergeOverwrite (deepCopy $own.resources) (dict "requests" $memory "limits" $memory) | toJson }}
        volumeMounts: {{- include "forkpen.mounts" . | nindent 8 }}
      volumes:
      {{- include "forkpen.volumes" (list . "archive.key" "gateway-ca.pem" "cluster-ca.crt" "node.pem") | nindent 6 }}
  {{- if not $own.persistence.enabled }}
      - {name: home, emptyDir: {}}
  {{- else }}
  volumeClaimTemplates:
  - apiVersion: v1
    kind: PersistentVolumeClaim
    metadata: {name: home}
    spec:
      accessModes: [ReadWriteOnce]
      resources: {requests: {storage: {{ quote $own.persistence.size }}}}
      {{- with $own.persistence.storageClassName }}
      storageClassName: {{ quote . }}
      {{- end }}
  {{- end }}
