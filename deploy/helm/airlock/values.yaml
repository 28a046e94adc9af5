# docs/kubernetes.md is the manual.

image:
  # Required: where you pushed what scripts/build-image made.
  repository: ""
  # By default the chart's appVersion. Give every build a tag of its own.
  tag: ""
  pullPolicy: IfNotPresent
  # Names of Secrets.
  pullSecrets: []

# Required: a Secret in the release's namespace, with these keys.
#   database       postgresql://...
#   cluster-token  at least 32 characters
#   master.key     64 hex digits. Back it up: nothing can be read without it
#   aws-access-key-id, aws-secret-access-key   unless aws.*RoleArn are set
existingSecret: ""

# Required: s3://BUCKET/PREFIX, with an optional ?endpoint=URL.
objectStore: ""

# The domain, with an optional port, that clients put in a sandbox's host names.
domain: ""
# A Secret of type kubernetes.io/tls for *.DOMAIN. Without one each replica makes its own authority.
tlsSecret: ""

# False lets a host without KVM emulate, which is slow and no security boundary.
requireKvm: true

# More of docs/settings.md, as TOML, for both roles. It wins over the above, and is no secret.
settings: ""
# A ConfigMap that both roles find in /etc/airlock/files, for the roots of a database, say.
filesConfigMap: ""

aws:
  region: ""
  # Roles to assume by web identity. Only with these do the pods get a service account's token.
  controlRoleArn: ""
  nodeRoleArn: ""

service:
  type: ClusterIP
  port: 7070
  annotations: {}

networkPolicy:
  enabled: true
  # Who may reach the API, as the `from` of an ingress rule. Empty is everyone.
  apiFrom: []

control:
  replicas: 2
  resources:
    requests: {cpu: 250m, memory: 256Mi}
  env: []
  nodeSelector: {}
  tolerations: []

node:
  # A node's pod is root on its host, so it runs only where it is invited.
  nodeSelector:
    airlock/sandboxes: "true"
  tolerations:
    - {key: airlock/sandboxes, operator: Exists}
  # On the host, so that disks and old runtimes outlast the pod. Best on XFS or btrfs.
  dataPath: /var/lib/airlock
  # How long a pod that is deleted has to move and upload its sandboxes.
  drainSeconds: 660
  # Kubernetes lets only a privileged pod open the host's devices and make cgroups. With false,
  # `resources.limits` must name a device plugin's /dev/kvm and /dev/net/tun, `dataPath` must be
  # able to reflink, and VMs have no CPU or memory limits of their own.
  privileged: true
  # With cgroups of their own, VMs are not counted here. `node.memory` in `settings` bounds them.
  resources:
    requests: {cpu: 500m, memory: 1Gi}
  env: []
  priorityClassName: ""
