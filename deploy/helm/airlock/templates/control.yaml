{{- $it := list . "control" -}}
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "airlock.metadata" $it | nindent 2 }}
spec:
  replicas: {{ .Values.control.replicas }}
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels: {{- include "airlock.selector" $it | nindent 6 }}
  template:
    metadata: {{- include "airlock.podMetadata" $it | nindent 6 }}
    spec:
      {{- include "airlock.pod" $it | nindent 6 }}
      securityContext:
        runAsNonRoot: true
        runAsUser: {{ include "airlock.id" . }}
        runAsGroup: {{ include "airlock.id" . }}
        fsGroup: {{ include "airlock.id" . }}
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "airlock.selector" $it | nindent 14 }}
      containers:
        - name: control
          command: [airlock, serve, --role=control]
          {{- include "airlock.container" $it | nindent 10 }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          env:
            # Not the volume itself, which everyone may write to.
            - {name: AIRLOCK_DATA_DIR, value: /var/lib/airlock/control}
            - name: AIRLOCK_DATABASE
              valueFrom:
                secretKeyRef: {name: {{ quote .Values.existingSecret }}, key: database}
            {{- include "airlock.env" $it | nindent 12 }}
          startupProbe:
            httpGet: {path: /livez, port: http}
            periodSeconds: 2
            failureThreshold: 150
          livenessProbe:
            httpGet: {path: /livez, port: http}
            timeoutSeconds: 5
          lifecycle:
            # Until the Service has stopped sending requests here.
            preStop:
              exec:
                command: [sleep, "5"]
          volumeMounts:
            - {name: data, mountPath: /var/lib/airlock}
            {{- include "airlock.mounts" $it | nindent 12 }}
            {{- if .Values.tlsSecret }}
            - {name: tls, mountPath: /etc/airlock/tls, readOnly: true}
            {{- end }}
      volumes:
        - {name: data, emptyDir: {}}
        {{- include "airlock.volumes" $it | nindent 8 }}
        {{- with .Values.tlsSecret }}
        - name: tls
          secret: {secretName: {{ quote . }}, defaultMode: 288}
        {{- end }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{- include "airlock.metadata" $it | nindent 2 }}
spec:
  maxUnavailable: 1
  # No replica is ready while no node is, and that must not keep a host from being drained.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "airlock.selector" $it | nindent 6 }}
