# The chart's values for stack.yaml. Checked offline, and never applied.
# Replace each value that names an output of the stack.

image:
  repository: 111122223333.dkr.ecr.eu-west-1.amazonaws.com/airlock # ImageRepository
objectStore: s3://example-bucket/airlock # ObjectStore
aws:
  region: eu-west-1 # Region
  controlRoleArn: arn:aws:iam::111122223333:role/control # ControlRoleArn
  nodeRoleArn: arn:aws:iam::111122223333:role/node # NodeRoleArn

existingSecret: airlock
# Holds RDS's global-bundle.pem.
filesConfigMap: rds-roots

# Point *.DOMAIN at the load balancer, which is inside the VPC and passes TLS through.
domain: sandboxes.example.com
tlsSecret: airlock-tls
service:
  type: LoadBalancer
  port: 443
  annotations:
    service.beta.kubernetes.io/aws-load-balancer-type: nlb
    service.beta.kubernetes.io/aws-load-balancer-internal: "true"

node:
  priorityClassName: system-node-critical

# An m6i.metal has 512 GiB.
settings: |
  [node]
  memory = "480GiB"
