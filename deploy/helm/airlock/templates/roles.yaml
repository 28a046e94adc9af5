{{- range $role := list "control" "node" }}
{{- $it := list $ $role }}
---
# It may do nothing in Kubernetes. It is what a cloud's role trusts.
apiVersion: v1
kind: ServiceAccount
metadata: {{- include "airlock.metadata" $it | nindent 2 }}
automountServiceAccountToken: false
---
apiVersion: v1
kind: ConfigMap
metadata: {{- include "airlock.metadata" $it | nindent 2 }}
data:
  chart.toml: | {{- include "airlock.settings" $it | nindent 4 }}
  own.toml: {{ quote $.Values.settings }}
{{- end }}
