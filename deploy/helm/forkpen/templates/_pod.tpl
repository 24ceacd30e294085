{{/* What the pods have in common. Those that take a list want the root, a role, and that role's values. */}}

{{- define "forkpen.image" -}}
image: {{ printf "%s:%s" (required "image.repository is required: where `make image` has pushed to" .Values.image.repository) (.Values.image.tag | default .Chart.AppVersion) | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
{{- end }}

{{- define "forkpen.placement" -}}
{{- $root := first . }}{{ $own := last . -}}
enableServiceLinks: false
imagePullSecrets: {{ toJson $root.Values.image.pullSecrets }}
nodeSelector: {{ toJson $own.nodeSelector }}
tolerations: {{ toJson $own.tolerations }}
{{- with $own.priorityClassName }}
priorityClassName: {{ quote . }}
{{- end }}
{{- if $own.affinity }}
affinity: {{ toJson $own.affinity }}
{{- else }}
affinity:
  podAntiAffinity:
    preferredDuringSchedulingIgnoredDuringExecution:
    - weight: 100
      podAffinityTerm:
        topologyKey: kubernetes.io/hostname
        labelSelector:
          matchLabels: {{- include "forkpen.selector" (initial .) | nindent 12 }}
{{- end }}
{{- end }}

{{- define "forkpen.unprivilegedPod" -}}
securityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  seccompProfile: {type: RuntimeDefault}
{{- end }}

{{- define "forkpen.unprivilegedContainer" -}}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end }}

{{- define "forkpen.env" -}}
{{- $root := first . }}{{ $values := $root.Values }}
{{- /* The home is below its volume, whose top others may be able to write. */}}
{{- $fixed := dict
  "home" "/var/lib/forkpen/home" "key-dir" "/etc/forkpen/keys" "listen" ":7411" "peer-listen" ":7412" "cluster" $root.Release.Name
  "bucket" (required "bucket.url is required: s3://BUCKET/PREFIX?region=REGION" $values.bucket.url)
  "node-lease" $values.nodeLease "lost-after" $values.lostAfter "save-interval" $values.saveInterval "archive-after" $values.archiveAfter }}
{{- $settings := mergeOverwrite (deepCopy $values.settings) (last .).settings }}
{{- range concat (keys $fixed) (list "pod-name" "pod-address" "database" "domain" "tls-cert" "tls-key") }}
{{- if hasKey $settings . }}{{ fail (printf "settings cannot have %s, which the chart sets from its other values" .) }}{{ end }}
{{- end -}}
- {name: FORKPEN_POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
- {name: FORKPEN_POD_ADDRESS, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
{{- range $name, $value := merge $fixed $settings }}
- name: FORKPEN_{{ $name | upper | replace "-" "_" }}
  value: {{ if kindIs "slice" $value }}{{ join "," $value | quote }}{{ else if kindIs "string" $value }}{{ quote $value }}{{ else }}{{ toJson $value | quote }}{{ end }}
{{- end }}
{{- with $secret := $values.bucket.existingSecret }}
{{- range list "AWS_ACCESS_KEY_ID" "AWS_SECRET_ACCESS_KEY" }}
- {name: {{ . }}, valueFrom: {secretKeyRef: {name: {{ quote $secret }}, key: {{ . }}}}}
{{- end }}
{{- end }}
{{- range $values.extraEnv }}
- {{ toJson . }}
{{- end }}
{{- end }}

{{- define "forkpen.mounts" -}}
- {name: home, mountPath: /var/lib/forkpen}
- {name: tmp, mountPath: /tmp}
- {name: keys, mountPath: /etc/forkpen/keys, readOnly: true}
{{- range .Values.extraVolumeMounts }}
- {{ toJson . }}
{{- end }}
{{- end }}

{{/* All but the home. It takes the root, and then the files of the keys' Secret that the role may have. */}}
{{- define "forkpen.volumes" -}}
- {name: tmp, emptyDir: {}}
- name: keys
  secret:
    secretName: {{ include "forkpen.keys" (first .) | quote }}
    defaultMode: 288 # 0440
    items:
    {{- range rest . }}
    - {key: {{ . }}, path: {{ . }}}
    {{- end }}
{{- range (first .).Values.extraVolumes }}
- {{ toJson . }}
{{- end }}
{{- end }}
