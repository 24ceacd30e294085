{{- /* No upgrade runs this: new keys would open nothing that the old ones have sealed. */}}
{{- define "forkpen.keysHook" -}}
name: {{ include "forkpen.keys" (first .) }}
labels: {{- include "forkpen.labels" (first .) | nindent 2 }}
annotations:
  helm.sh/hook: pre-install
  helm.sh/hook-weight: {{ last . | quote }}
  helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
{{- end }}
{{- if not .Values.keys.existingSecret }}
{{- $name := include "forkpen.keys" . }}
apiVersion: v1
kind: ServiceAccount
metadata: {{- include "forkpen.keysHook" (list . 0) | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {{- include "forkpen.keysHook" (list . 0) | nindent 2 }}
rules:
- {apiGroups: [""], resources: [secrets], verbs: [create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {{- include "forkpen.keysHook" (list . 1) | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}}
subjects:
- {kind: ServiceAccount, name: {{ $name }}, namespace: {{ quote .Release.Namespace }}}
---
apiVersion: batch/v1
kind: Job
metadata: {{- include "forkpen.keysHook" (list . 2) | nindent 2 }}
spec:
  backoffLimit: 3
  template:
    metadata:
      labels: {{- include "forkpen.selector" (list . "keys") | nindent 8 }}
    spec:
      serviceAccountName: {{ $name }}
      restartPolicy: Never
      {{- include "forkpen.placement" (list . "keys" .Values.replicas) | nindent 6 }}
      {{- include "forkpen.unprivilegedPod" . | nindent 6 }}
      containers:
      - name: forkpen
        {{- include "forkpen.image" . | nindent 8 }}
        {{- include "forkpen.unprivilegedContainer" . | nindent 8 }}
        args: [cluster, keys, --secret={{ $name }}]
        resources: {requests: {cpu: 50m, memory: 64Mi}, limits: {memory: 256Mi}}
        volumeMounts: [{name: tmp, mountPath: /tmp}]
      volumes: [{name: tmp, emptyDir: {medium: Memory}}]
{{- end }}
