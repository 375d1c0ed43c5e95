{{- if .Values.crds.install }}
# Generated from operator/learnpolicy_operator/api by `make generate`. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Delete=false
    helm.sh/resource-policy: keep
  name: clusterlearnpolicies.learnpolicy.dev
spec:
  group: learnpolicy.dev
  names:
    categories:
    - learn
    kind: ClusterLearnPolicy
    plural: clusterlearnpolicies
    shortNames:
    - clp
    singular: clusterlearnpolicy
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.mode
      name: Mode
      type: string
    - jsonPath: .status.limits
      name: Limits
      type: string
    - jsonPath: .status.legalHold
      name: Hold
      type: boolean
    - jsonPath: .status.covered
      name: Covered
      type: integer
    - jsonPath: .status.held
      name: Held
      type: integer
    - jsonPath: .status.failing
      name: Failing
      type: integer
    - jsonPath: .status.lastPrune.time
      name: Last prune
      type: date
    - jsonPath: .status.conditions[?(@.type=="Flushing")].reason
      name: Flush
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: Settings for every workload whose pods match. A LearnPolicy can tighten them and cannot loosen them.
        properties:
          spec:
            description: Settings for every workload whose pods match. A LearnPolicy can tighten them and cannot loosen them.
            properties:
              ageScope:
                description: What maxAgeDays covers. All (default) is every store; Memory is only entries, memory and waiting
                  messages.
                enum:
                - Memory
                - All
                type: string
              archive:
                description: What becomes of evicted entries.
                properties:
                  purgeAfterDays:
                    description: Destroy archived entries this long after their eviction. 0 (default) keeps them.
                    maximum: 36500
                    minimum: 0
                    type: integer
                  s3:
                    description: The bucket that archives are shipped to. Where absent, they stay on the volume.
                    properties:
                      bucket:
                        description: The bucket, which must exist.
                        maxLength: 255
                        minLength: 3
                        pattern: ^[a-zA-Z0-9._-]+$
                        type: string
                      caBundle:
                        description: PEM certificates to trust for the endpoint, from a ConfigMap in the workload's namespace.
                        properties:
                          configMapName:
                            description: The ConfigMap's name.
                            maxLength: 253
                            pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                            type: string
                          key:
                            description: 'The key that holds the certificates. Default: ca.crt.'
                            maxLength: 253
                            pattern: ^[-._a-zA-Z0-9]+$
                            type: string
                        required:
                        - configMapName
                        type: object
                      endpoint:
                        description: 'The URL of an S3-compatible server. Default: AWS.'
                        maxLength: 1024
                        pattern: ^(https?://[^@\s]+)?$
                        type: string
                      kmsKeyId:
                        description: The key for aws:kms.
                        maxLength: 2048
                        minLength: 1
                        type: string
                      prefix:
                        description: What every object key starts with.
                        maxLength: 200
                        type: string
                        x-kubernetes-validations:
                        - message: must not contain '..'
                          rule: '!self.matches(''(^|/)[.][.](/|$)'')'
                      region:
                        description: 'The bucket''s region. Default: us-east-1.'
                        maxLength: 64
                        pattern: ^[a-zA-Z0-9-]*$
                        type: string
                      secretName:
                        description: A Secret in the workload's namespace, with AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY.
                        maxLength: 253
                        pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*)?$
                        type: string
                      serverSideEncryption:
                        description: 'Encryption to ask the server for. Default: the bucket''s own.'
                        enum:
                        - AES256
                        - aws:kms
                        type: string
                    required:
                    - bucket
                    type: object
                    x-kubernetes-validations:
                    - message: 'kmsKeyId needs serverSideEncryption: aws:kms'
                      rule: '!has(self.kmsKeyId) || (has(self.serverSideEncryption) && self.serverSideEncryption == ''aws:kms'')'
                type: object
              containers:
                description: 'The containers that run an agent. Default: kubectl''s default container, else the first that
                  is no mesh proxy.'
                items:
                  maxLength: 63
                  pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                  type: string
                maxItems: 16
                type: array
              flush:
                description: Saves the facts in what people say. Where the block or a field is absent, the agent's code and
                  env decide.
                properties:
                  enabled:
                    description: Whether facts are saved. True by default when the block is present. It does not turn compaction
                      on.
                    type: boolean
                  idleSeconds:
                    description: 'Flush a person''s waiting messages once they have been silent for this long. Default: 300.'
                    exclusiveMinimum: true
                    maximum: 86400
                    minimum: 0
                    type: number
                  instructions:
                    description: What to keep or leave out, in at most 2,000 characters. Every policy's text is added to the
                      flush's prompt.
                    maxLength: 2000
                    minLength: 1
                    type: string
                  llm:
                    description: Another model at the agent's own endpoint.
                    maxLength: 256
                    minLength: 1
                    type: string
                  maxFacts:
                    description: The most facts for each person, on file and sqlite memory. 0 (default) is as many as the
                      backend keeps.
                    maximum: 1000000000
                    minimum: 0
                    type: integer
                  maxFlushTokens:
                    description: The most transcript that one flush sends to the model.
                    maximum: 10000000
                    minimum: 1
                    type: integer
                  minTurnsToFlush:
                    description: Skip the flush when fewer user and assistant messages than this are being compacted.
                    maximum: 100000
                    minimum: 1
                    type: integer
                  onExit:
                    description: 'Also flush what is waiting when the process is asked to stop, within timeoutSeconds. Default:
                      false.'
                    type: boolean
                  timeoutSeconds:
                    description: The deadline for one flush. Its messages then wait for the next.
                    exclusiveMinimum: true
                    maximum: 3600
                    minimum: 0
                    type: number
                type: object
              identity:
                description: Says who is speaking. Set exactly one field. Without it, a server remembers only people in a
                  SessionContext.
                properties:
                  header:
                    description: The request header that has the person's id. An authenticating proxy must set it, since it
                      is trusted.
                    maxLength: 128
                    pattern: ^[-_a-zA-Z0-9]+$
                    type: string
                  jsonField:
                    description: The dotted path of the person's id in the request's JSON body, such as user.id. The caller
                      is trusted.
                    maxLength: 256
                    pattern: ^[^.\s]+(\.[^.\s]+)*$
                    type: string
                  memoryUserId:
                    description: 'True if the memory''s own user_id is the person: an Agent for each user, or a personal assistant.'
                    type: boolean
                type: object
                x-kubernetes-validations:
                - message: 'set exactly one of header, jsonField and memoryUserId: true'
                  rule: '(has(self.header) ? 1 : 0) + (has(self.jsonField) ? 1 : 0) + (has(self.memoryUserId) ? 1 : 0) ==
                    1 && (!has(self.memoryUserId) || self.memoryUserId)'
              legalHold:
                description: Stop purge and erasure. Only an explicit false, on a policy of the same kind and name, lifts
                  it.
                type: boolean
              maxAgeDays:
                description: Evict whatever ageScope covers at this age, however much used. 0 (default) is never.
                maximum: 36500
                minimum: 0
                type: integer
              maxEntries:
                description: The most entries in one store; the least used, then the oldest, are evicted. 0 (default) is unbounded.
                maximum: 1000000000
                minimum: 0
                type: integer
              max_entries:
                description: PraisonAI's spelling of maxEntries.
                maximum: 1000000000
                minimum: 0
                type: integer
              mode:
                description: Audit changes no pod and no data, and reports what Enforce (default) would do.
                enum:
                - Enforce
                - Audit
                type: string
              namespaceSelector:
                description: 'The namespaces to cover. Default: all but kube-system and the operator''s own.'
                properties:
                  matchExpressions:
                    description: Further tests.
                    items:
                      description: A test of one label.
                      properties:
                        key:
                          description: The label.
                          maxLength: 317
                          pattern: ^([-a-z0-9.]+/)?[A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?$
                          type: string
                        operator:
                          description: The test.
                          enum:
                          - In
                          - NotIn
                          - Exists
                          - DoesNotExist
                          type: string
                        values:
                          description: The values for In and NotIn.
                          items:
                            maxLength: 63
                            pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$
                            type: string
                          maxItems: 1000
                          type: array
                      required:
                      - key
                      - operator
                      type: object
                      x-kubernetes-validations:
                      - message: In and NotIn need values; Exists and DoesNotExist take none
                        rule: (self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) > 0)
                    maxItems: 64
                    type: array
                  matchLabels:
                    additionalProperties:
                      maxLength: 63
                      pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$
                      type: string
                    description: Labels that must have these values.
                    maxProperties: 64
                    type: object
                type: object
              prune:
                description: The Jobs that prune, ship and purge.
                properties:
                  resources:
                    description: 'Compute resources of a Job''s container. Default: the chart''s jobs.resources.'
                    properties:
                      limits:
                        additionalProperties:
                          maxLength: 32
                          pattern: ^[0-9]+(\.[0-9]+)?(m|k|[MGT]|[KMGT]i)?$
                          x-kubernetes-int-or-string: true
                        description: What the container may use at most.
                        maxProperties: 8
                        type: object
                      requests:
                        additionalProperties:
                          maxLength: 32
                          pattern: ^[0-9]+(\.[0-9]+)?(m|k|[MGT]|[KMGT]i)?$
                          x-kubernetes-int-or-string: true
                        description: What the scheduler reserves.
                        maxProperties: 8
                        type: object
                    type: object
                  schedule:
                    description: Five cron fields, or @hourly (default), @daily, @weekly, @monthly or @yearly. Runs start
                      up to 5 min later.
                    maxLength: 256
                    minLength: 1
                    type: string
                  serviceAccountName:
                    description: The Job's ServiceAccount, for workload identity. Its API token is never mounted.
                    maxLength: 253
                    pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*)?$
                    type: string
                  suspend:
                    description: Start no scheduled Job. The pods still enforce the limits.
                    type: boolean
                  timeZone:
                    description: 'The schedule''s IANA time zone. Default: UTC.'
                    maxLength: 64
                    minLength: 1
                    type: string
                type: object
              recall:
                description: Puts a person's saved facts into the prompt.
                properties:
                  enabled:
                    description: 'Whether facts are recalled. Default: true where the policy turns the flush on.'
                    type: boolean
                  maxTokens:
                    description: 'The most that recall adds to a prompt. Default: 500.'
                    maximum: 10000000
                    minimum: 1
                    type: integer
                type: object
              retentionDays:
                description: Evict an entry that has not been used for this long. 0 (default) is never.
                maximum: 36500
                minimum: 0
                type: integer
              retention_days:
                description: PraisonAI's spelling of retentionDays.
                maximum: 36500
                minimum: 0
                type: integer
              rollout:
                description: 'Auto restarts pods that lack the library. Default: Auto for a LearnPolicy, Manual for a ClusterLearnPolicy.


                  With data on no claim, only an explicit Auto restarts them, and never under a legal hold.'
                enum:
                - Auto
                - Manual
                type: string
              selector:
                description: The labels of the pods to cover. It must not be empty.
                properties:
                  matchExpressions:
                    description: Further tests.
                    items:
                      description: A test of one label.
                      properties:
                        key:
                          description: The label.
                          maxLength: 317
                          pattern: ^([-a-z0-9.]+/)?[A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?$
                          type: string
                        operator:
                          description: The test.
                          enum:
                          - In
                          - NotIn
                          - Exists
                          - DoesNotExist
                          type: string
                        values:
                          description: The values for In and NotIn.
                          items:
                            maxLength: 63
                            pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$
                            type: string
                          maxItems: 1000
                          type: array
                      required:
                      - key
                      - operator
                      type: object
                      x-kubernetes-validations:
                      - message: In and NotIn need values; Exists and DoesNotExist take none
                        rule: (self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) > 0)
                    maxItems: 64
                    type: array
                  matchLabels:
                    additionalProperties:
                      maxLength: 63
                      pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$
                      type: string
                    description: Labels that must have these values.
                    maxProperties: 64
                    type: object
                type: object
                x-kubernetes-validations:
                - message: selector must not be empty
                  rule: (has(self.matchLabels) && size(self.matchLabels) > 0) || (has(self.matchExpressions) && size(self.matchExpressions)
                    > 0)
              storage:
                description: Says where the data is, as the agent's container sees it. It never moves the data.
                properties:
                  claimName:
                    description: A claim to mount in new pods, at each data directory that is on none. Removing it parts them
                      from that data.
                    maxLength: 253
                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                    type: string
                  databases:
                    description: Databases that hold conversations or memory. Listing one puts it under maxAgeDays, whatever
                      ageScope says.
                    items:
                      description: 'Where to find a database''s URL. Its scheme gives the kind: postgresql, mongodb or sqlite.'
                      properties:
                        env:
                          description: A variable of the agent's container. The command line reads it from its own environment.
                          maxLength: 253
                          pattern: ^[-._a-zA-Z0-9]+$
                          type: string
                        key:
                          description: The Secret's key that holds the URL. The command line reads the variable of this name.
                          maxLength: 253
                          pattern: ^[-._a-zA-Z0-9]+$
                          type: string
                        secretName:
                          description: In place of env, a Secret in the workload's namespace.
                          maxLength: 253
                          pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                          type: string
                      type: object
                      x-kubernetes-validations:
                      - message: set either env, or secretName and key
                        rule: has(self.env) != has(self.secretName) && has(self.secretName) == has(self.key)
                    maxItems: 8
                    type: array
                  ignore:
                    description: Files in a data directory that are declared to hold no personal data, as patterns such as
                      models/**.
                    items:
                      maxLength: 256
                      minLength: 1
                      type: string
                      x-kubernetes-validations:
                      - message: must not contain '..'
                        rule: '!self.matches(''(^|/)[.][.](/|$)'')'
                    maxItems: 32
                    type: array
                  paths:
                    description: 'Data directories. Default: PRAISONAI_HOME, workingDir plus .praisonai, and any mount that
                      ends in .praisonai.'
                    items:
                      maxLength: 1024
                      pattern: ^/
                      type: string
                      x-kubernetes-validations:
                      - message: must not contain '..'
                        rule: '!self.matches(''(^|/)[.][.](/|$)'')'
                    maxItems: 16
                    type: array
                  storePaths:
                    description: Directories that the agent's code passes as LearnConfig(store_path=...).
                    items:
                      maxLength: 1024
                      pattern: ^/
                      type: string
                      x-kubernetes-validations:
                      - message: must not contain '..'
                        rule: '!self.matches(''(^|/)[.][.](/|$)'')'
                    maxItems: 16
                    type: array
                type: object
            required:
            - selector
            type: object
            x-kubernetes-validations:
            - message: set maxEntries or max_entries, not both
              rule: '!(has(self.max_entries) && has(self.maxEntries))'
            - message: set retentionDays or retention_days, not both
              rule: '!(has(self.retention_days) && has(self.retentionDays))'
            - message: storage.claimName names one workload's claim; set it in that workload's LearnPolicy
              rule: '!has(self.storage) || !has(self.storage.claimName)'
          status:
            description: What was observed of all matching workloads.
            properties:
              auditedWorkloads:
                description: In Audit mode, the 50 that would lose the most.
                items:
                  description: What a workload would lose if the policy were enforced.
                  properties:
                    evicted:
                      description: Entries that would move to the archive.
                      type: integer
                    message:
                      description: The same in words, with the time of the run.
                      type: string
                    purged:
                      description: Archived entries that would be destroyed.
                      type: integer
                    workload:
                      description: As namespace/kind/name.
                      type: string
                  required:
                  - workload
                  - evicted
                  - purged
                  - message
                  type: object
                type: array
              conditions:
                description: Ready, and what it sums up.
                items:
                  description: One observation.
                  properties:
                    lastTransitionTime:
                      description: When the status last changed.
                      format: date-time
                      type: string
                    message:
                      description: What happened, and what to do.
                      type: string
                    observedGeneration:
                      description: The metadata.generation that it was observed for.
                      type: integer
                    reason:
                      description: A name for the cause.
                      type: string
                    status:
                      description: Unknown means that it has not been observed yet.
                      enum:
                      - 'True'
                      - 'False'
                      - Unknown
                      type: string
                    type:
                      description: What was observed.
                      type: string
                  required:
                  - type
                  - status
                  - reason
                  - message
                  - observedGeneration
                  - lastTransitionTime
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              covered:
                description: Workloads that match.
                type: integer
              failing:
                description: Those whose Ready is False.
                type: integer
              failingLocations:
                description: The first 50 of those at which the policy cannot be enforced.
                items:
                  description: A location that no workload uses, and that Jobs fail at or cannot reach.
                  properties:
                    location:
                      description: The LearnLocation's name.
                      type: string
                    message:
                      description: What happened, and what to do.
                      type: string
                  required:
                  - location
                  - message
                  type: object
                type: array
              failingWorkloads:
                description: The first 50 that are failing.
                items:
                  description: A workload that is not Ready.
                  properties:
                    message:
                      description: What happened, and what to do.
                      type: string
                    reason:
                      description: A name for the cause.
                      type: string
                    workload:
                      description: As namespace/kind/name.
                      type: string
                  required:
                  - workload
                  - reason
                  - message
                  type: object
                type: array
              held:
                description: Those under a legal hold.
                type: integer
              heldWorkloads:
                description: The first 50 that are held.
                items:
                  type: string
                type: array
              lastPrune:
                description: The latest run on each volume, summed.
                properties:
                  archived:
                    description: Entries left in archives on the volumes. With a bucket, these are not shipped yet.
                    type: integer
                  dryRun:
                    description: If so, the counts say what would have been done.
                    type: boolean
                  entries:
                    description: Entries left in the stores and in memory.
                    type: integer
                  erasedAgain:
                    description: Entries from before an erasure that had come back, and were destroyed.
                    type: integer
                  evicted:
                    additionalProperties:
                      type: integer
                    description: Entries that these runs evicted, by reason.
                    type: object
                  evictedByPods:
                    additionalProperties:
                      type: integer
                    description: Entries that the pods have evicted so far, by reason.
                    type: object
                  factsRefused:
                    additionalProperties:
                      type: integer
                    description: What the pods' flushes have refused of their model's replies so far, by reason.
                    type: object
                  flushTokens:
                    additionalProperties:
                      type: integer
                    description: 'The tokens that the pods'' flushes have used so far: input and output.'
                    type: object
                  flushes:
                    additionalProperties:
                      type: integer
                    description: The pods' flushes so far, by outcome.
                    type: object
                  jobs:
                    description: Their Jobs.
                    items:
                      type: string
                    type: array
                  notes:
                    additionalProperties:
                      type: integer
                    description: What the current pods have noticed, such as backlogInMemory or writeErrors, and how often.
                    type: object
                  oldestEntry:
                    description: When the oldest entry that they looked at was created. Sessions and the like count only if
                      they age.
                    format: date-time
                    type: string
                  oldestWaitingSeconds:
                    description: How long the oldest of them had waited at the time of its run.
                    type: integer
                  outcome:
                    description: PartlyFailed if some of the work was done.
                    enum:
                    - Succeeded
                    - PartlyFailed
                    - Failed
                    type: string
                  purged:
                    description: Archived entries destroyed.
                    type: integer
                  recalls:
                    additionalProperties:
                      type: integer
                    description: 'The pods'' recalls so far, by outcome: recalled, empty, withheld or failed.'
                    type: object
                  shipped:
                    description: Entries moved to the bucket.
                    type: integer
                  stores:
                    description: Stores, memory files and backlogs visited.
                    type: integer
                  time:
                    description: When the last of them finished.
                    format: date-time
                    type: string
                  turnsGivenUp:
                    description: Messages so far that will never be flushed.
                    type: integer
                  waitingMessages:
                    description: Messages in the backlogs on the volumes, which wait to be flushed.
                    type: integer
                  wentBack:
                    description: For a day after a prune has found that a volume was restored or wiped.
                    properties:
                      reason:
                        description: VolumeWiped if nothing of it is left.
                        enum:
                        - VolumeRestored
                        - VolumeWiped
                        type: string
                      time:
                        description: When a prune noticed.
                        format: date-time
                        type: string
                    required:
                    - reason
                    - time
                    type: object
                required:
                - time
                - jobs
                - outcome
                - dryRun
                - stores
                - entries
                - evicted
                - archived
                - shipped
                - purged
                - evictedByPods
                - flushes
                type: object
              lastSweepTime:
                description: When the bucket was last purged of workloads and namespaces that are gone.
                format: date-time
                type: string
              left:
                description: Locations that matching workloads have left behind.
                type: integer
              legalHold:
                description: Whether this policy has a legal hold that has not been lifted.
                type: boolean
              limits:
                description: This policy's limits, in a few words.
                type: string
              mode:
                description: spec.mode, or its default.
                enum:
                - Enforce
                - Audit
                type: string
              observedGeneration:
                description: The metadata.generation that this status describes.
                type: integer
              rank:
                description: Its place among the cluster policies that were created in the same second. The lowest counts
                  as the oldest.
                type: integer
              uncoveredPods:
                description: The first 50 pods that match and belong to no workload that is covered, each with the kind of
                  its controller.
                items:
                  type: string
                type: array
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
{{- end }}
