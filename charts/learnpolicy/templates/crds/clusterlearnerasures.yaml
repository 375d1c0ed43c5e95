{{- if .Values.crds.install }}
# Generated from operator/learnpolicy_operator/api by `make generate`. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Delete=false
    helm.sh/resource-policy: keep
  name: clusterlearnerasures.learnpolicy.dev
spec:
  group: learnpolicy.dev
  names:
    categories:
    - learn
    kind: ClusterLearnErasure
    plural: clusterlearnerasures
    singular: clusterlearnerasure
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .status.workloads.total
      name: Workloads
      type: integer
    - jsonPath: .status.workloads.completed
      name: Completed
      type: integer
    - jsonPath: .status.workloads.held
      name: Held
      type: integer
    - jsonPath: .status.entries
      name: Entries
      type: integer
    - jsonPath: .status.deadline
      name: Deadline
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
        description: Destroys one person's data in the covered workloads of many namespaces, and leaves a summary receipt.
        properties:
          spec:
            description: Destroys one person's data in the covered workloads of many namespaces, and leaves a summary receipt.
            properties:
              aliases:
                description: The same person's other ids, each once.
                items:
                  maxLength: 1024
                  type: string
                  x-kubernetes-validations:
                  - message: must not be empty or blank, or hold control characters
                    rule: '!self.matches(r''^\s*$|[\x00-\x1f]'')'
                maxItems: 16
                type: array
              deadline:
                description: 'Past this time Ready says Overdue, and the work goes on. Default: 30 days after creation.'
                format: date-time
                type: string
              namespaceSelector:
                description: 'Only these namespaces. Default: all.'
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
              reference:
                description: Free text of up to 200 characters, such as a ticket's number. Receipts keep it, with `*` for
                  each id.
                maxLength: 200
                type: string
              ttlSecondsAfterFinished:
                description: 'Delete this object so long after it has finished. Its receipt stays. Default: never.'
                maximum: 2147483647
                minimum: 0
                type: integer
              userId:
                description: 'The person''s exact id: the one that identity names, or that the agents give to PraisonAI.'
                maxLength: 1024
                type: string
                x-kubernetes-validations:
                - message: must not be empty or blank, or hold control characters
                  rule: '!self.matches(r''^\s*$|[\x00-\x1f]'')'
            required:
            - userId
            type: object
            x-kubernetes-validations:
            - message: spec is immutable
              rule: self == oldSelf
            - message: aliases must differ from each other and from userId
              rule: '!has(self.aliases) || self.aliases.all(a, a != self.userId && self.aliases.exists_one(b, a == b))'
          status:
            description: How far the erasure has come.
            properties:
              completionTime:
                description: When the phase became final.
                format: date-time
                type: string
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
              deadline:
                description: The one in force.
                format: date-time
                type: string
              entries:
                description: How many have been erased.
                type: integer
              incomplete:
                description: The first 50 workloads that are not complete.
                items:
                  description: A workload in which the erasure is not complete.
                  properties:
                    message:
                      description: What happened, and what to do.
                      type: string
                    namespace:
                      description: Its namespace, which may be gone. Empty for a cluster policy's bucket.
                      type: string
                    reason:
                      description: A name for the cause.
                      type: string
                    state:
                      description: The count that it is part of.
                      enum:
                      - Partial
                      - Waiting
                      - Held
                      type: string
                    workload:
                      description: As kind/name, such as deployment/support. It may also be a pod that no policy covers, or
                        a cluster policy.
                      type: string
                  required:
                  - namespace
                  - workload
                  - state
                  - reason
                  - message
                  type: object
                type: array
              incompleteOmitted:
                description: How many more there are.
                type: integer
              observedGeneration:
                description: The metadata.generation that this status describes.
                type: integer
              phase:
                description: Completed, Partial and Failed are final. Ready says why.
                enum:
                - Waiting
                - Running
                - Completed
                - Partial
                - Failed
                type: string
              workloads:
                description: How many workloads are in each state.
                properties:
                  completed:
                    description: Searched, with nothing out of reach.
                    type: integer
                  held:
                    description: Waiting for a legal hold to be lifted.
                    type: integer
                  partial:
                    description: Finished with something out of reach, or not searched at all.
                    type: integer
                  total:
                    description: The sum of the others.
                    type: integer
                  waiting:
                    description: Queued, running, or stopped by a fault that is tried again.
                    type: integer
                type: object
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
{{- end }}
