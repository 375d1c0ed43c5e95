# Generated from operator/learnpolicy_operator/api by `make generate`. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Delete=false
    helm.sh/resource-policy: keep
  name: learnlocations.learnpolicy.dev
spec:
  group: learnpolicy.dev
  names:
    kind: LearnLocation
    plural: learnlocations
    singular: learnlocation
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.namespace
      name: Tenant
      type: string
    - jsonPath: .spec.address
      name: Address
      type: string
    - jsonPath: .status.users[0].workload
      name: User
      type: string
    - jsonPath: .status.state
      name: State
      type: string
    - jsonPath: .status.legalHold
      name: Hold
      type: boolean
    - jsonPath: .status.lastPrune.time
      name: Last prune
      type: date
    - jsonPath: .status.lastPrune.result.outcome
      name: Outcome
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: Somewhere that holds people's data. The controller writes it, and it outlives the workloads that used
          it.
        properties:
          spec:
            description: Somewhere that holds people's data. The controller writes it, and it outlives the workloads that
              used it.
            properties:
              address:
                description: Where the data is.
                type: string
              claim:
                description: The claim that a Directory is on.
                type: string
              isStorePath:
                description: True if a Directory is one of storage.storePaths, and not a data directory.
                type: boolean
              namespace:
                description: The namespace that the data belongs to, which may be gone. Empty for a Bucket.
                type: string
              path:
                description: A Directory's path from the root of its claim.
                type: string
              type:
                description: 'A directory on a claim; a database; a workload''s prefix in a bucket; a cluster policy''s whole
                  bucket; a

                  PersistentVolume that has outlived its claim; the disks of protected pods that have no claim; or all that
                  a

                  namespace has past its limit of locations.'
                enum:
                - Directory
                - Database
                - Prefix
                - Bucket
                - Volume
                - Pods
                - Unrecorded
                type: string
            required:
            - type
            - namespace
            - address
            type: object
          status:
            description: What the controller knows of the location.
            properties:
              access:
                description: How a Job reaches the location without the workload's spec.
                properties:
                  bucket:
                    description: The archive.s3 and the cluster's name of a Prefix or Bucket.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  files:
                    description: How a Job mounts a Directory.
                    properties:
                      group:
                        description: Their group.
                        type: integer
                      groups:
                        description: The user's other groups.
                        items:
                          type: integer
                        type: array
                      security:
                        description: The seLinuxOptions and capabilities of the agent's container.
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      subPath:
                        description: The subPath that the workload mounted.
                        type: string
                      user:
                        description: The user that owns the files.
                        type: integer
                    type: object
                  placement:
                    description: The workload's tolerations, choice of nodes and pull secrets.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  serviceAccountName:
                    description: What prune.serviceAccountName was.
                    type: string
                  url:
                    description: Where a Job finds a Database's URL. A URL that is written out in the workload's spec is never
                      copied here.
                    properties:
                      envFrom:
                        description: Or else the Secrets and ConfigMaps that the variable may come from.
                        items:
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        type: array
                      name:
                        description: What messages call the database.
                        type: string
                      optional:
                        description: True if only a cluster policy says that there may be such a URL.
                        type: boolean
                      valueFrom:
                        description: The key of a Secret or ConfigMap.
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      variable:
                        description: The variable that has it.
                        type: string
                    required:
                    - name
                    - variable
                    type: object
                type: object
              claimUid:
                description: Of a Directory's claim, for as long as that exists.
                type: string
              empty:
                description: True if the last Job saw no archived data in a Prefix.
                type: boolean
              holds:
                description: The legal holds that have applied to its data.
                items:
                  description: A legal hold.
                  properties:
                    lifted:
                      description: 'True while the policy says legalHold: false, so that Jobs remove its markers.'
                      type: boolean
                    policy:
                      description: The policy that placed it, which may be gone.
                      type: string
                    since:
                      description: When it was first recorded here. A hold that an upgrade or a marker has brought is older.
                      format: date-time
                      type: string
                  required:
                  - policy
                  - since
                  type: object
                type: array
              lastPrune:
                description: The latest prune that visited the location. Its counts are those of the whole Job.
                properties:
                  holds:
                    description: The holds that it was told to mark.
                    items:
                      type: string
                    type: array
                  job:
                    description: The Job, which may be gone.
                    type: string
                  releases:
                    description: Those whose markers it was told to remove.
                    items:
                      type: string
                    type: array
                  requests:
                    description: Digests of the prune requests that it answered.
                    items:
                      type: string
                    type: array
                  result:
                    description: Its outcome, counts and problems.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  revision:
                    description: That of the settings that it ran under.
                    type: string
                  started:
                    description: When it was made.
                    format: date-time
                    type: string
                  time:
                    description: When it finished.
                    format: date-time
                    type: string
                required:
                - job
                - started
                - time
                - revision
                - result
                type: object
              legalHold:
                description: Whether one of its holds is in force.
                type: boolean
              message:
                description: Why it is in that state, and what to do.
                type: string
              namespaceLabels:
                additionalProperties:
                  type: string
                description: The last labels of its namespace.
                type: object
              protectedBy:
                description: The cluster policies that have ruled its archive. No other policy can have it purged sooner.
                items:
                  type: string
                type: array
              reached:
                description: True once a Job has reached a Prefix or had a Database's URL, and False while none has.
                type: boolean
              receipts:
                description: What `audit --verify` checks the chains of receipts against.
                items:
                  description: The newest receipt that a Job has reported, for one workload and volume.
                  properties:
                    head:
                      description: The receipt's name and hash.
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    volume:
                      description: Empty for a Job that had none.
                      type: string
                    workload:
                      description: As Kind/name.
                      type: string
                  required:
                  - workload
                  - volume
                  - head
                  type: object
                type: array
              shippedFrom:
                description: Of a Prefix, the first 100 locations whose archives may be in it. What protects one of those
                  protects it.
                items:
                  type: string
                type: array
              since:
                description: When it was first recorded.
                format: date-time
                type: string
              state:
                description: Left means that no workload uses it, and a policy's Jobs still do their work there.
                enum:
                - InUse
                - Left
                - Failing
                - NotCovered
                - OutOfReach
                type: string
              users:
                description: 'Up to 10: those that use it now, and then the latest to have left.'
                items:
                  description: A workload that uses the location, or has used it.
                  properties:
                    current:
                      description: Whether it uses the location now.
                      type: boolean
                    enforced:
                      description: Whether a policy was enforced on it while it used the location.
                      type: boolean
                    labels:
                      additionalProperties:
                        type: string
                      description: The last labels of its pods. Once it is gone, cluster policies select the location by these.
                      type: object
                    owedSince:
                      description: When a prune became due that is late.
                      format: date-time
                      type: string
                    workload:
                      description: As Kind/name. For a Bucket, the cluster policy.
                      type: string
                  required:
                  - workload
                  type: object
                type: array
              volumeName:
                description: The PersistentVolume of a Directory's claim, or of a Volume.
                type: string
            type: object
        required:
        - spec
        type: object
    selectableFields:
    - jsonPath: .spec.namespace
    - jsonPath: .spec.type
    - jsonPath: .status.state
    served: true
    storage: true
