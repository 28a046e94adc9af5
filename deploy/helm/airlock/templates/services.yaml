{{- $control := list . "control" -}}
apiVersion: v1
kind: Service
metadata:
  name: {{ include "airlock.name" . }}
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "airlock.selector" $control | nindent 4 }}
  annotations: {{ .Values.service.annotations | toJson }}
spec:
  type: {{ .Values.service.type }}
  selector: {{- include "airlock.selector" $control | nindent 4 }}
  ports:
    - {name: api, port: {{ .Values.service.port }}, targetPort: http}
---
# A replica is ready only once a node has joined, so nodes must find those that are not.
apiVersion: v1
kind: Service
metadata:
  name: {{ include "airlock.name" . }}-replicas
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "airlock.selector" $control | nindent 4 }}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {{- include "airlock.selector" $control | nindent 4 }}
  ports:
    - {name: cluster, port: 7071, targetPort: cluster}
