AWSTemplateFormatVersion: "2010-09-09"
Description: >-
  Airlock on EKS, with KVM hosts, RDS, S3 and KMS. A reference that has been checked offline and
  never applied.

Parameters:
  Vpc:
    Type: AWS::EC2::VPC::Id
  Subnets:
    Type: List<AWS::EC2::Subnet::Id>
    Description: Private subnets in two zones or more, with a way out through NAT
  Namespace:
    Type: String
    Default: airlock
    Description: In which the chart is installed, as the release `airlock`
  SandboxHostType:
    Type: String
    Default: m6i.metal
    AllowedPattern: '[cmr][5-8](i|a|d|id)?\.metal(-[0-9]+xl)?'
    ConstraintDescription: must be x86-64 bare metal, which has KVM
    Description: One type for all, since memory is restored only on the same CPU
  SandboxHosts:
    Type: Number
    Default: 2
    MinValue: 2
    Description: A host's sandboxes need another to move to

Resources:
  ClusterRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - {Effect: Allow, Action: sts:AssumeRole, Principal: {Service: eks.amazonaws.com}}
      ManagedPolicyArns:
        - !Sub arn:${AWS::Partition}:iam::aws:policy/AmazonEKSClusterPolicy

  Cluster:
    Type: AWS::EKS::Cluster
    Properties:
      Name: !Ref AWS::StackName
      Version: "1.34"
      RoleArn: !GetAtt ClusterRole.Arn
      AccessConfig: {AuthenticationMode: API, BootstrapClusterCreatorAdminPermissions: true}
      ResourcesVpcConfig:
        SubnetIds: !Ref Subnets
        EndpointPrivateAccess: true
        EndpointPublicAccess: false

  # Without this, EKS accepts network policies and enforces none.
  PodNetwork:
    Type: AWS::EKS::Addon
    Properties:
      ClusterName: !Ref Cluster
      AddonName: vpc-cni
      ResolveConflicts: OVERWRITE
      ConfigurationValues: '{"enableNetworkPolicy": "true"}'

  HostRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - {Effect: Allow, Action: sts:AssumeRole, Principal: {Service: ec2.amazonaws.com}}
      ManagedPolicyArns:
        - !Sub arn:${AWS::Partition}:iam::aws:policy/AmazonEKSWorkerNodePolicy
        - !Sub arn:${AWS::Partition}:iam::aws:policy/AmazonEKS_CNI_Policy
        - !Sub arn:${AWS::Partition}:iam::aws:policy/AmazonEC2ContainerRegistryPullOnly

  ControlHostTemplate:
    Type: AWS::EC2::LaunchTemplate
    Properties:
      LaunchTemplateData:
        # One hop keeps the host's credentials from its pods.
        MetadataOptions: {HttpTokens: required, HttpPutResponseHopLimit: 1}
        BlockDeviceMappings:
          - DeviceName: /dev/xvda
            Ebs: {VolumeType: gp3, VolumeSize: 100, Encrypted: true}

  SandboxHostTemplate:
    Type: AWS::EC2::LaunchTemplate
    Properties:
      LaunchTemplateData:
        MetadataOptions: {HttpTokens: required, HttpPutResponseHopLimit: 1}
        # The pool is on the root volume, whose XFS can reflink.
        BlockDeviceMappings:
          - DeviceName: /dev/xvda
            Ebs: {VolumeType: gp3, VolumeSize: 2000, Iops: 16000, Throughput: 1000, Encrypted: true}

  ControlHostGroup:
    Type: AWS::EKS::Nodegroup
    Properties:
      ClusterName: !Ref Cluster
      NodeRole: !GetAtt HostRole.Arn
      Subnets: !Ref Subnets
      AmiType: AL2023_x86_64_STANDARD
      InstanceTypes: [m6i.large]
      LaunchTemplate:
        Id: !Ref ControlHostTemplate
        Version: !GetAtt ControlHostTemplate.LatestVersionNumber
      ScalingConfig: {MinSize: 2, DesiredSize: 2, MaxSize: 3}

  # EKS ends a host without waiting for a DaemonSet: `airlock node drain` comes first.
  SandboxHostGroup:
    Type: AWS::EKS::Nodegroup
    Properties:
      ClusterName: !Ref Cluster
      NodeRole: !GetAtt HostRole.Arn
      Subnets: !Ref Subnets
      AmiType: AL2023_x86_64_STANDARD
      InstanceTypes: [!Ref SandboxHostType]
      LaunchTemplate:
        Id: !Ref SandboxHostTemplate
        Version: !GetAtt SandboxHostTemplate.LatestVersionNumber
      ScalingConfig:
        MinSize: !Ref SandboxHosts
        DesiredSize: !Ref SandboxHosts
        MaxSize: !Ref SandboxHosts
      Labels: {airlock/sandboxes: "true"}
      Taints:
        - {Key: airlock/sandboxes, Value: "true", Effect: NO_SCHEDULE}

  Images:
    Type: AWS::ECR::Repository
    Properties:
      ImageTagMutability: IMMUTABLE

  # Not one that RDS rotates: control reads its URL once.
  DatabaseLogin:
    Type: AWS::SecretsManager::Secret
    DeletionPolicy: Retain
    UpdateReplacePolicy: Retain
    Properties:
      GenerateSecretString: {PasswordLength: 40, ExcludePunctuation: true}

  DatabaseSubnets:
    Type: AWS::RDS::DBSubnetGroup
    Properties:
      DBSubnetGroupDescription: Airlock
      SubnetIds: !Ref Subnets

  DatabaseFirewall:
    Type: AWS::EC2::SecurityGroup
    Properties:
      GroupDescription: PostgreSQL, from the cluster
      VpcId: !Ref Vpc
      SecurityGroupIngress:
        - IpProtocol: tcp
          FromPort: 5432
          ToPort: 5432
          SourceSecurityGroupId: !GetAtt Cluster.ClusterSecurityGroupId

  Database:
    Type: AWS::RDS::DBInstance
    DeletionPolicy: Snapshot
    UpdateReplacePolicy: Snapshot
    Properties:
      Engine: postgres
      EngineVersion: "17"
      DBInstanceClass: db.m6i.large
      DBName: airlock
      MasterUsername: airlock
      MasterUserPassword: !Sub "{{resolve:secretsmanager:${DatabaseLogin}}}"
      MultiAZ: true
      StorageType: gp3
      AllocatedStorage: "100"
      MaxAllocatedStorage: 1000
      StorageEncrypted: true
      BackupRetentionPeriod: 14
      DeletionProtection: true
      PubliclyAccessible: false
      DBSubnetGroupName: !Ref DatabaseSubnets
      VPCSecurityGroups: [!GetAtt DatabaseFirewall.GroupId]

  Bucket:
    Type: AWS::S3::Bucket
    DeletionPolicy: Retain
    UpdateReplacePolicy: Retain
    Properties:
      PublicAccessBlockConfiguration:
        BlockPublicAcls: true
        BlockPublicPolicy: true
        IgnorePublicAcls: true
        RestrictPublicBuckets: true
      LifecycleConfiguration:
        Rules:
          - {Status: Enabled, AbortIncompleteMultipartUpload: {DaysAfterInitiation: 1}}

  # For `airlock kms set PROJECT aws:ARN`.
  ProjectKey:
    Type: AWS::KMS::Key
    DeletionPolicy: Retain
    UpdateReplacePolicy: Retain
    Properties:
      Description: Wraps the keys of Airlock's projects
      EnableKeyRotation: true

  WebIdentity:
    Type: AWS::IAM::OIDCProvider
    Properties:
      Url: !GetAtt Cluster.OpenIdConnectIssuerUrl
      ClientIdList: [sts.amazonaws.com]

  UseBucket:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: s3:ListBucket
            Resource: !GetAtt Bucket.Arn
          - Effect: Allow
            Action: [s3:GetObject, s3:PutObject, s3:DeleteObject, s3:AbortMultipartUpload]
            Resource: !Sub ${Bucket.Arn}/*

  # The trust policies are text, since the issuer is part of a key.
  ControlRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument: !Sub
        - |
          {"Version": "2012-10-17", "Statement": [{
            "Effect": "Allow",
            "Action": "sts:AssumeRoleWithWebIdentity",
            "Principal": {"Federated": "${WebIdentity}"},
            "Condition": {"StringEquals": {
              "${Issuer}:aud": "sts.amazonaws.com",
              "${Issuer}:sub": "system:serviceaccount:${Namespace}:airlock-control"}}}]}
        - Issuer: !Select [1, !Split ["//", !GetAtt Cluster.OpenIdConnectIssuerUrl]]
      ManagedPolicyArns: [!Ref UseBucket]
      Policies:
        - PolicyName: wrap-keys
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: [kms:Encrypt, kms:Decrypt, kms:DescribeKey]
                Resource: !GetAtt ProjectKey.Arn

  NodeRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument: !Sub
        - |
          {"Version": "2012-10-17", "Statement": [{
            "Effect": "Allow",
            "Action": "sts:AssumeRoleWithWebIdentity",
            "Principal": {"Federated": "${WebIdentity}"},
            "Condition": {"StringEquals": {
              "${Issuer}:aud": "sts.amazonaws.com",
              "${Issuer}:sub": "system:serviceaccount:${Namespace}:airlock-node"}}}]}
        - Issuer: !Select [1, !Split ["//", !GetAtt Cluster.OpenIdConnectIssuerUrl]]
      ManagedPolicyArns: [!Ref UseBucket]

Outputs:
  ImageRepository:
    Value: !GetAtt Images.RepositoryUri
  ObjectStore:
    Value: !Sub s3://${Bucket}/airlock
  Region:
    Value: !Ref AWS::Region
  ControlRoleArn:
    Value: !GetAtt ControlRole.Arn
  NodeRoleArn:
    Value: !GetAtt NodeRole.Arn
  ProjectKeyArn:
    Value: !GetAtt ProjectKey.Arn
  DatabasePassword:
    Description: The secret of Secrets Manager that holds it
    Value: !Ref DatabaseLogin
  DatabaseUrl:
    Description: For the key `database` of the chart's Secret, with PASSWORD filled in
    Value: !Sub "postgresql://airlock:PASSWORD@${Database.Endpoint.Address}/airlock\
      ?sslmode=verify-full&sslrootcert=/etc/airlock/files/global-bundle.pem"
