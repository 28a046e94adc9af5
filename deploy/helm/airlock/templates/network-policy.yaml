{{- if .Values.networkPolicy.enabled }}
{{- range $role, $peer := dict "control" "node" "node" "control" }}
{{- $it := list $ $role }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "airlock.metadata" $it | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{- include "airlock.selector" $it | nindent 6 }}
  policyTypes: [Ingress, Egress]
  ingress:
    - ports: [{port: 7071}]
      from:
        - podSelector:
            matchLabels: {{- include "airlock.selector" (list $ $peer) | nindent 14 }}
    {{- if eq $role "control" }}
    - ports: [{port: 7070}]
      {{- with $.Values.networkPolicy.apiFrom }}
      from: {{ toJson . }}
      {{- end }}
    {{- end }}
  # Gateways decide where a sandbox may go, and builds pull from any registry. Nothing needs a
  # cloud's metadata service.
  egress:
    - to:
        - namespaceSelector: {}
        - ipBlock: {cidr: 0.0.0.0/0, except: [169.254.169.254/32]}
{{- end }}
{{- end }}
