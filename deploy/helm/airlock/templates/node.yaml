{{- $it := list . "node" -}}
apiVersion: apps/v1
kind: DaemonSet
metadata: {{- include "airlock.metadata" $it | nindent 2 }}
spec:
  # One at a time, so that its sandboxes have somewhere to go. Two pods cannot share a host.
  updateStrategy:
    rollingUpdate: {maxUnavailable: 1, maxSurge: 0}
  minReadySeconds: 10
  selector:
    matchLabels: {{- include "airlock.selector" $it | nindent 6 }}
  template:
    metadata: {{- include "airlock.podMetadata" $it | nindent 6 }}
    spec:
      {{- include "airlock.pod" $it | nindent 6 }}
      {{- with .Values.node.priorityClassName }}
      priorityClassName: {{ quote . }}
      {{- end }}
      terminationGracePeriodSeconds: {{ .Values.node.drainSeconds }}
      securityContext:
        runAsUser: 0
        runAsGroup: 0
        # The service gives up root, and must still read each new web-identity token.
        fsGroup: {{ include "airlock.id" . }}
      containers:
        - name: node
          command: [airlock-node]
          {{- include "airlock.container" $it | nindent 10 }}
          securityContext:
            readOnlyRootFilesystem: true
            {{- if .Values.node.privileged }}
            privileged: true
            {{- else }}
            # The runtime's profiles forbid pivot_root and mount. Each jail has a narrower filter.
            seccompProfile: {type: Unconfined}
            appArmorProfile: {type: Unconfined}
            capabilities:
              drop: [ALL]
              add:
                - SYS_ADMIN # A jail's namespaces and mounts.
                - SYS_CHROOT # Firecracker's jailer, and the recipes of built-in templates.
                - MKNOD # A jail's devices.
                - SETUID # A user for each jail.
                - SETGID
                - SETPCAP # Emptying a jail's bounding set.
                - CHOWN # Sharing the service's files with a VMM.
                - DAC_OVERRIDE
                - FOWNER
                - FSETID
                - KILL # Ending a VMM.
                - SYS_PTRACE # Reaching its sockets and memory through /proc.
                - NET_ADMIN # A sandbox's TAP and rules.
                - NET_BIND_SERVICE # Its gateway's sockets.
                - NET_RAW
            {{- end }}
          env:
            - name: AIRLOCK_NODE_NAME
              valueFrom:
                fieldRef: {fieldPath: spec.nodeName}
            {{- include "airlock.env" $it | nindent 12 }}
          # A first start copies the base template and boots it.
          startupProbe:
            httpGet: {path: /livez, port: http}
            periodSeconds: 2
            failureThreshold: 300
          # Slow to judge, since the end of the container is the end of its VMs.
          livenessProbe:
            httpGet: {path: /livez, port: http}
            timeoutSeconds: 10
            failureThreshold: 12
          lifecycle:
            preStop:
              exec:
                command: [airlock, stop]
          volumeMounts:
            - {name: data, mountPath: /var/lib/airlock}
            - {name: cache, mountPath: /var/cache/airlock}
            - {name: tmp, mountPath: /tmp}
            - {name: run, mountPath: /run}
            {{- include "airlock.mounts" $it | nindent 12 }}
      volumes:
        - name: data
          hostPath: {path: {{ quote .Values.node.dataPath }}, type: DirectoryOrCreate}
        - {name: cache, emptyDir: {}}
        - {name: tmp, emptyDir: {}}
        - {name: run, emptyDir: {}}
        {{- include "airlock.volumes" $it | nindent 8 }}
