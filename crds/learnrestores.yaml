# Generated from operator/learnpolicy_operator/api by `make generate`. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Delete=false
    helm.sh/resource-policy: keep
  name: learnrestores.learnpolicy.dev
spec:
  group: learnpolicy.dev
  names:
    categories:
    - learn
    kind: LearnRestore
    plural: learnrestores
    singular: learnrestore
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.targetRef.name
      name: Target
      type: string
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .status.entries
      name: Entries
      type: integer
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
        description: Moves archived entries back into their stores, from the volume or the bucket.
        properties:
          spec:
            description: Moves archived entries back into their stores, from the volume or the bucket.
            properties:
              entryIds:
                description: Only these entries.
                items:
                  maxLength: 128
                  type: string
                maxItems: 500
                minItems: 1
                type: array
              evictedAfter:
                description: Only entries evicted after this time.
                format: date-time
                type: string
              reference:
                description: Free text of up to 200 characters, such as a ticket's number. Receipts keep it, with `*` for
                  each id.
                maxLength: 200
                type: string
              store:
                description: Only this store's entries, such as persona.
                maxLength: 64
                pattern: ^[a-z_]+$
                type: string
              targetRef:
                description: A workload in the same namespace.
                properties:
                  kind:
                    description: The workload's kind.
                    enum:
                    - Deployment
                    - StatefulSet
                    - DaemonSet
                    - CronJob
                    - Job
                    type: string
                  name:
                    description: The workload's name.
                    maxLength: 253
                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                    type: string
                required:
                - kind
                - name
                type: object
              ttlSecondsAfterFinished:
                description: 'Delete this object so long after it has finished. Its receipt stays. Default: never.'
                maximum: 2147483647
                minimum: 0
                type: integer
              userId:
                description: Only this user's entries.
                maxLength: 1024
                type: string
                x-kubernetes-validations:
                - message: must not be empty or blank, or hold control characters
                  rule: '!self.matches(r''^\s*$|[\x00-\x1f]'')'
            required:
            - targetRef
            type: object
            x-kubernetes-validations:
            - message: spec is immutable
              rule: self == oldSelf
          status:
            description: How far the request has come.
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
              entries:
                description: How many were erased or restored.
                type: integer
              observedGeneration:
                description: The metadata.generation that this status describes.
                type: integer
              outOfReach:
                description: Data that the request could not touch.
                items:
                  type: string
                type: array
              phase:
                description: Completed and Failed are final. So is Partial, unless only pods' own disks are left. Ready says
                  why.
                enum:
                - Waiting
                - Running
                - Completed
                - Partial
                - Failed
                type: string
              refused:
                description: How many were not restored.
                type: integer
              unmatched:
                description: 'Of several ids, those that matched nothing, each as its field: userId, aliases[0] and so on.'
                items:
                  type: string
                type: array
            type: object
        required:
        - spec
        type: object
    selectableFields:
    - jsonPath: .spec.targetRef.name
    served: true
    storage: true
    subresources:
      status: {}
