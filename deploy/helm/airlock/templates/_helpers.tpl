{{- define "airlock.name" -}}
{{- $name := contains "airlock" .Release.Name | ternary .Release.Name (print .Release.Name "-airlock") -}}
{{- $name | trunc 54 | trimSuffix "-" -}}
{{- end }}

{{/* The user and group `airlock` of the image. */}}
{{- define "airlock.id" }}7070{{ end }}

{{/* From here on, each takes (list ROOT ROLE). */}}

{{- define "airlock.selector" -}}
app.kubernetes.io/name: airlock
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{- define "airlock.metadata" -}}
name: {{ include "airlock.name" (first .) }}-{{ last . }}
namespace: {{ (first .).Release.Namespace | quote }}
labels: {{- include "airlock.selector" . | nindent 2 }}
{{- end }}

{{- define "airlock.podMetadata" -}}
labels: {{- include "airlock.selector" . | nindent 2 }}
annotations:
  # Settings are read at the start, so a change has to replace the pod.
  checksum/settings: {{ print (include "airlock.settings" .) (first .).Values.settings | sha256sum | quote }}
{{- end }}

{{- define "airlock.settings" -}}
{{- $values := (first .).Values -}}
listen = "0.0.0.0:7070"
object_store = {{ $values.objectStore | quote }}
require_kvm = {{ $values.requireKvm }}
{{- if eq (last .) "control" }}
{{- with $values.domain }}
domain = {{ quote . }}
{{- end }}
kms.key_file = "/etc/airlock/secrets/master.key"
{{- if $values.tlsSecret }}
tls.certificate = "/etc/airlock/tls/tls.crt"
tls.key = "/etc/airlock/tls/tls.key"
{{- end }}
{{- else }}
cluster.control = ["{{ include "airlock.name" (first .) }}-replicas.{{ (first .).Release.Namespace }}.svc:7071"]
{{- end }}
cluster.listen = "0.0.0.0:7071"
cluster.token_file = "/etc/airlock/secrets/cluster-token"
{{- end }}

{{- define "airlock.pod" -}}
serviceAccountName: {{ include "airlock.name" (first .) }}-{{ last . }}
automountServiceAccountToken: false
enableServiceLinks: false
{{- with (first .).Values.image.pullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ quote . }}
  {{- end }}
{{- end }}
{{- $own := get (first .).Values (last .) }}
nodeSelector: {{- merge (dict "kubernetes.io/arch" "amd64") ($own.nodeSelector | default dict) | toYaml | nindent 2 }}
tolerations: {{ $own.tolerations | toJson }}
{{- end }}

{{- define "airlock.container" -}}
{{- $values := (first .).Values -}}
image: "{{ $values.image.repository }}:{{ $values.image.tag | default (first .).Chart.AppVersion }}"
imagePullPolicy: {{ $values.image.pullPolicy }}
args:
  - --config=/etc/airlock/settings/chart.toml
  - --config=/etc/airlock/settings/own.toml
ports:
  - {name: http, containerPort: 7070}
  - {name: cluster, containerPort: 7071}
resources: {{ (get $values (last .)).resources | toJson }}
terminationMessagePolicy: FallbackToLogsOnError
readinessProbe:
  httpGet: {path: /readyz, port: http}
  periodSeconds: 5
  timeoutSeconds: 5
{{- end }}

{{- define "airlock.env" -}}
{{- $values := (first .).Values -}}
{{- with get $values.aws (print (last .) "RoleArn") -}}
- {name: AWS_ROLE_ARN, value: {{ quote . }}}
- {name: AWS_WEB_IDENTITY_TOKEN_FILE, value: /etc/airlock/aws/token}
{{- else -}}
- name: AWS_ACCESS_KEY_ID
  valueFrom:
    secretKeyRef: {name: {{ quote $values.existingSecret }}, key: aws-access-key-id}
- name: AWS_SECRET_ACCESS_KEY
  valueFrom:
    secretKeyRef: {name: {{ quote $values.existingSecret }}, key: aws-secret-access-key}
{{- end }}
{{- with $values.aws.region }}
- {name: AWS_REGION, value: {{ quote . }}}
{{- end }}
{{- with (get $values (last .)).env }}
{{ toYaml . }}
{{- end }}
{{- end }}

{{- define "airlock.mounts" -}}
- {name: settings, mountPath: /etc/airlock/settings, readOnly: true}
- {name: secrets, mountPath: /etc/airlock/secrets, readOnly: true}
{{- if (first .).Values.filesConfigMap }}
- {name: files, mountPath: /etc/airlock/files, readOnly: true}
{{- end }}
{{- if (first .).Values.aws.controlRoleArn }}
- {name: aws, mountPath: /etc/airlock/aws, readOnly: true}
{{- end }}
{{- end }}

{{- define "airlock.volumes" -}}
{{- $values := (first .).Values -}}
- name: settings
  configMap: {name: {{ include "airlock.name" (first .) }}-{{ last . }}}
- name: secrets
  secret:
    secretName: {{ quote $values.existingSecret }}
    defaultMode: 288 # 0440
    items:
      - {key: cluster-token, path: cluster-token}
      {{- if eq (last .) "control" }}
      - {key: master.key, path: master.key}
      {{- end }}
{{- with $values.filesConfigMap }}
- name: files
  configMap: {name: {{ quote . }}}
{{- end }}
{{- if $values.aws.controlRoleArn }}
# Good for AWS alone: Kubernetes' own API refuses this audience.
- name: aws
  projected:
    sources:
      - serviceAccountToken: {audience: sts.amazonaws.com, expirationSeconds: 3600, path: token}
{{- end }}
{{- end }}
