# Made by `make generate`: change the source, not this file.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: gpus.example.com
  labels:
    app.kubernetes.io/managed-by: gputracker
  annotations:
    helm.sh/resource-policy: keep
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    kustomize.toolkit.fluxcd.io/prune: disabled
spec:
  group: example.com
  scope: Namespaced
  names:
    kind: GPU
    listKind: GPUList
    plural: gpus
    singular: gpu
  versions:
  - name: v1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Node
      type: string
      jsonPath: .spec.nodeName
    - name: Model
      type: string
      jsonPath: .spec.model
    - name: Memory
      type: string
      jsonPath: .spec.memory.total
    - name: Allocated
      type: number
      jsonPath: .status.allocated
    - name: State
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].reason
    - name: Holder
      type: string
      jsonPath: .status.holders[0].workload
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    - name: Load
      type: number
      jsonPath: .spec.utilization.gpu
      priority: 1
    - name: Celsius
      type: number
      jsonPath: .spec.temperature.current
      priority: 1
    - name: UUID
      type: string
      jsonPath: .status.uuid
      priority: 1
    schema:
      openAPIV3Schema:
        description: One physical card. The operator makes one for each managed card; users may register more.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            properties:
              model:
                type: string
                description: The card's model.
              memory:
                properties:
                  total:
                    pattern: ^ *([0-9]{1,15}(?:\.[0-9]{1,9})?) *([KkMmGgTt])[Ii]?[Bb]? *$
                    type: string
                    description: The card's memory. 16GB, 16 gb and 16Gi all mean 16 GiB.
                  available:
                    pattern: ^ *([0-9]{1,15}(?:\.[0-9]{1,9})?) *([KkMmGgTt])[Ii]?[Bb]? *$
                    type: string
                    description: The memory that is not in use, from the newest reading.
                type: object
                description: The card's memory.
              computeCapability:
                type: string
                description: The CUDA compute capability.
              architecture:
                type: string
                description: The chip's architecture.
              powerLimit:
                properties:
                  max:
                    minimum: 0
                    type: number
                    description: The most that the card may draw, in watts.
                  current:
                    minimum: 0
                    type: number
                    description: The power that the card draws now, in watts.
                type: object
                description: The card's power draw and limit.
              temperature:
                properties:
                  current:
                    type: number
                    description: The card's temperature, in degrees Celsius.
                  max:
                    type: number
                    description: The temperature at which the card throttles, in degrees Celsius.
                type: object
                description: The card's temperature and limit.
              utilization:
                properties:
                  gpu:
                    maximum: 100
                    minimum: 0
                    type: number
                    description: Percent of the time that the card computed.
                  memory:
                    maximum: 100
                    minimum: 0
                    type: number
                    description: Percent of the card's memory that is in use.
                type: object
                description: How busy the card and its memory are.
              status:
                enum:
                - available
                - in-use
                - unavailable
                type: string
                description: 'available: the card is free. in-use: some or all of it is allocated. unavailable:
                  it is unhealthy, its node is not Ready, or it is unallocated on a node that is cordoned, out of
                  service or not counted.'
              nodeName:
                type: string
                description: The node that the card is in.
              driverVersion:
                type: string
                description: The version of the card's driver.
              cudaVersion:
                type: string
                description: The newest CUDA that the driver supports.
            type: object
            description: The card's description and readings. The operator writes this only on the objects that
              it made.
          status:
            properties:
              phase:
                type: string
                description: Running; Pending if the object matches no card; Failed if the card is unhealthy; Unknown
                  if its node is not Ready.
              index:
                type: integer
                description: The index of the card on its node, from 0.
              uuid:
                type: string
                description: The card's UUID.
              allocated:
                minimum: 0
                type: number
                description: The fraction of the card that is allocated to pods.
              holders:
                items:
                  properties:
                    namespace:
                      type: string
                      description: The pod's namespace.
                    podName:
                      type: string
                      description: The pod's name.
                    workload:
                      type: string
                      description: 'The pod''s job: its top owner, such as Deployment/chat.'
                    share:
                      minimum: 0
                      type: number
                      description: The fraction of this card that is allocated to the pod.
                    attribution:
                      enum:
                      - Exact
                      - Inferred
                      type: string
                      description: Exact if the sharing scheme or the kubelet names the card, or the pod needs every
                        card; otherwise Inferred.
                  type: object
                type: array
                description: The pods that hold the card. A GPU outside the operator's namespace lists only its
                  own namespace's pods.
              conditions:
                items:
                  properties:
                    type:
                      description: What the condition is about, in CamelCase.
                      maxLength: 316
                      pattern: ^([a-z0-9]([-a-z0-9.]*[a-z0-9])?/)?[A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?$
                      type: string
                    status:
                      description: Whether the condition is true.
                      enum:
                      - 'True'
                      - 'False'
                      - Unknown
                      type: string
                    reason:
                      maxLength: 1024
                      minLength: 1
                      pattern: ^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$
                      type: string
                      description: A CamelCase identifier of the cause, for programs.
                    message:
                      maxLength: 32768
                      type: string
                      description: A description of the cause, for people.
                    lastTransitionTime:
                      format: date-time
                      type: string
                      description: When `status` last changed.
                    observedGeneration:
                      format: int64
                      minimum: 0
                      type: integer
                      description: The generation of the object that this condition was computed for.
                  required:
                  - type
                  - status
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
                description: Ready, and Overheated if there are temperature readings.
              lastUpdated:
                format: date-time
                type: string
                description: When this status last changed.
            type: object
            description: Whether the card is healthy, and which pods hold it.
            x-kubernetes-map-type: atomic
        type: object
