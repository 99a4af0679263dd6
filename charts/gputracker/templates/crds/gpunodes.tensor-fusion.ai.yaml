{{- /* Made by `make generate`: change the source, not this file. */ -}}
{{- if .Values.crds.gpuNode }}
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: gpunodes.tensor-fusion.ai
  labels: {{ merge (dict "gputracker.dev/crd" "true" "app.kubernetes.io/managed-by" "gputracker") (.Values.commonLabels | default dict) | toJson }}
  annotations:
    helm.sh/resource-policy: keep
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    kustomize.toolkit.fluxcd.io/prune: disabled
spec:
  group: tensor-fusion.ai
  scope: Cluster
  names:
    kind: GPUNode
    listKind: GPUNodeList
    plural: gpunodes
    singular: gpunode
  versions:
  - name: v1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Phase
      type: string
      jsonPath: .status.phase
    - name: Model
      type: string
      jsonPath: .status.nodeInfo.gpuModel
    - name: GPUs
      type: integer
      jsonPath: .status.totalGPUs
    - name: Allocated
      type: number
      jsonPath: .status.allocatedGPUs
    - name: Free
      type: number
      jsonPath: .status.schedulableGPUs
    - name: Unhealthy
      type: integer
      jsonPath: .status.unhealthyGPUs
    - name: Sharing
      type: string
      jsonPath: .status.sharing
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    - name: Unallocated
      type: number
      jsonPath: .status.availableGPUs
      priority: 1
    - name: VRAM
      type: string
      jsonPath: .status.totalVRAM
      priority: 1
    - name: TFLOPS
      type: string
      jsonPath: .status.totalTFlops
      priority: 1
    - name: Mode
      type: string
      jsonPath: .spec.manageMode
      priority: 1
    schema:
      openAPIV3Schema:
        description: 'The account of one node''s cards: what it has, who holds it and what is free.'
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            properties:
              manageMode:
                default: AutoSelect
                description: 'AutoSelect: for a node that a tracker selects. Manual: for the node of this name,
                  selected or not. Provisioned: asks for a machine.'
                enum:
                - Manual
                - AutoSelect
                - Provisioned
                type: string
                x-kubernetes-validations:
                - message: 'manageMode cannot be changed to or from Provisioned: delete the GPUNode and make a new
                    one'
                  rule: (self == 'Provisioned') == (oldSelf == 'Provisioned')
              gpuCardIndices:
                items:
                  minimum: 0
                  type: integer
                maxItems: 256
                type: array
                description: 'The cards to keep in the account, counted from 0. Empty: all of them.'
                x-kubernetes-list-type: set
              costPerHour:
                type: string
                description: What an hour of the whole node costs, as a decimal number in quotes.
              cloudVendorParam:
                type: string
                description: 'For Provisioned: JSON with instanceType and nodeClassRef, and optionally zone and
                  capacityType.'
            type: object
            default: {}
            description: What the user says of the node. The operator never changes it.
          status:
            properties:
              phase:
                default: Pending
                description: Running; Pending with no node or no cards; Migrating or Succeeded when cordoned, with
                  holdings or without; Failed with no healthy card or a failed launch; Unknown when the node is
                  not Ready, or has only accelerators that are not counted.
                enum:
                - Pending
                - Provisioning
                - Migrating
                - Running
                - Succeeded
                - Failed
                - Unknown
                - Destroying
                type: string
              kubernetesNodeName:
                type: string
                description: The Node that this is the account of.
              totalGPUs:
                format: int32
                type: integer
                description: Physical cards in the node.
              managedGPUs:
                format: int32
                type: integer
                description: Cards within spec.gpuCardIndices.
              allocatedGPUs:
                minimum: 0
                type: number
                description: The sum of the shares that pods hold.
              availableGPUs:
                minimum: 0
                type: number
                description: 'Unallocated cards: managed, healthy, and held by no pod. 0 while the node is out of
                  service.'
              schedulableGPUs:
                minimum: 0
                type: number
                description: 'Free cards, which a job could use now: availableGPUs, or 0 if the node is cordoned
                  or not Ready. Absent if the node''s allocations are unknown.'
              unhealthyGPUs:
                format: int32
                type: integer
                description: Cards that do not work.
              sharing:
                type: string
                description: None, TimeSlicing, MPS, MIG, MIG+TimeSlicing, MIG+MPS, HAMi, Volcano, GPUShare, OpenGPUShare,
                  Koordinator, TensorFusion, Passthrough, vGPU, Partitions, Shared or DRA.
              totalVRAM:
                anyOf:
                - type: integer
                - type: string
                pattern: ^[+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                x-kubernetes-int-or-string: true
                description: The memory of the managed cards.
              availableVRAM:
                anyOf:
                - type: integer
                - type: string
                pattern: ^[+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                x-kubernetes-int-or-string: true
                description: The memory that is free.
              totalTFlops:
                anyOf:
                - type: integer
                - type: string
                pattern: ^[+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                x-kubernetes-int-or-string: true
                description: The dense FP16 TFLOPS of the managed cards.
              availableTFlops:
                anyOf:
                - type: integer
                - type: string
                pattern: ^[+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                x-kubernetes-int-or-string: true
                description: The TFLOPS that are free.
              virtualVRAM:
                anyOf:
                - type: integer
                - type: string
                pattern: ^[+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                x-kubernetes-int-or-string: true
                description: totalVRAM times the configured ratio, plus the configured parts of RAM and disk.
              virtualAvailableVRAM:
                anyOf:
                - type: integer
                - type: string
                pattern: ^[+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                x-kubernetes-int-or-string: true
                description: What is left of virtualVRAM.
              virtualTFlops:
                anyOf:
                - type: integer
                - type: string
                pattern: ^[+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                x-kubernetes-int-or-string: true
                description: totalTFlops times the configured ratio.
              virtualAvailableTFlops:
                anyOf:
                - type: integer
                - type: string
                pattern: ^[+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                x-kubernetes-int-or-string: true
                description: What is left of virtualTFlops.
              managedGPUDeviceIDs:
                items:
                  type: string
                type: array
                description: The UUIDs of the managed cards, where they are known.
              allocationDetails:
                items:
                  properties:
                    namespace:
                      type: string
                      description: The pod's namespace.
                    podName:
                      type: string
                      description: The pod's name.
                    podID:
                      type: string
                      description: The pod's UID.
                    workload:
                      type: string
                      description: The pod's top owner, such as Deployment/chat.
                    qos:
                      enum:
                      - low
                      - medium
                      - high
                      - critical
                      type: string
                      description: From the tensor-fusion.ai/qos annotation, else from the pod's priority and QoS
                        class.
                    requests:
                      properties:
                        tflops:
                          anyOf:
                          - type: integer
                          - type: string
                          pattern: ^[+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                          x-kubernetes-int-or-string: true
                          description: Dense FP16 TFLOPS.
                        vram:
                          anyOf:
                          - type: integer
                          - type: string
                          pattern: ^[+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                          x-kubernetes-int-or-string: true
                          description: Card memory.
                      type: object
                      description: What the pod holds.
                    limits:
                      properties:
                        tflops:
                          anyOf:
                          - type: integer
                          - type: string
                          pattern: ^[+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                          x-kubernetes-int-or-string: true
                          description: Dense FP16 TFLOPS.
                        vram:
                          anyOf:
                          - type: integer
                          - type: string
                          pattern: ^[+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                          x-kubernetes-int-or-string: true
                          description: Card memory.
                      type: object
                      description: What the pod may use; a time slice may use its whole card.
                    gpus:
                      minimum: 0
                      type: number
                      description: The sum of the pod's shares.
                    devices:
                      items:
                        type: string
                      type: array
                      description: 'The cards that it holds: each one''s UUID where known, else <node>-gpu-<index>.'
                    shares:
                      additionalProperties:
                        type: string
                      type: object
                      description: The exact fraction held of each card, by index.
                    attribution:
                      enum:
                      - Exact
                      - Inferred
                      type: string
                      description: Exact when the way of sharing or the kubelet names the cards.
                  type: object
                type: array
                description: One item for each pod that holds cards, sorted.
              loadedModels:
                items:
                  type: string
                type: array
                description: The models that the holders serve.
              hypervisorStatus:
                properties:
                  hypervisorState:
                    type: string
                    description: Running, or Degraded when the agent cannot read a source that the node has.
                  message:
                    type: string
                    description: 'While it is Degraded: a source that it cannot read, and why.'
                  hypervisorVersion:
                    type: string
                    description: The agent's version.
                  lastHeartbeatTime:
                    format: date-time
                    type: string
                    description: When the agent was seen; renewed at most every ten minutes.
                type: object
                description: The node's gputracker agent; absent without one.
              nodeInfo:
                properties:
                  architecture:
                    type: string
                    description: The CPU architecture.
                  dataDiskSize:
                    anyOf:
                    - type: integer
                    - type: string
                    pattern: ^[+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                    x-kubernetes-int-or-string: true
                    description: The node's ephemeral storage.
                  gpuCount:
                    format: int32
                    type: integer
                    description: Physical cards.
                  gpuDriverVersion:
                    type: string
                    description: The version of the cards' driver.
                  gpuModel:
                    type: string
                    description: The cards' model, or their models.
                  hostname:
                    type: string
                    description: The host name.
                  instanceID:
                    type: string
                    description: The cloud's id of a provisioned machine.
                  ip:
                    type: string
                    description: The internal IP address.
                  kernelVersion:
                    type: string
                    description: The kernel's version.
                  operatingSystem:
                    type: string
                    description: The operating system's family.
                  osImage:
                    type: string
                    description: The operating system's name and release.
                  ramSize:
                    anyOf:
                    - type: integer
                    - type: string
                    pattern: ^[+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                    x-kubernetes-int-or-string: true
                    description: The node's main memory.
                  region:
                    type: string
                    description: From the label topology.kubernetes.io/region.
                type: object
                description: Facts about the machine.
              machine:
                properties:
                  claim:
                    type: string
                    description: The name of the NodeClaim.
                  generation:
                    format: int64
                    type: integer
                    description: The last generation of the spec at which the claim existed.
                  failure:
                    type: string
                    description: Why the launch failed.
                type: object
                description: 'For Provisioned: the request for a machine.'
              faults:
                items:
                  properties:
                    id:
                      description: What the annotation gputracker.dev/recovered takes.
                      type: string
                    severity:
                      description: Down or Warning.
                      type: string
                    cause:
                      description: The most telling of its signals.
                      type: string
                    signals:
                      description: Every signal that has been part of it.
                      items:
                        type: string
                      type: array
                    message:
                      type: string
                      description: What the cause means, and what to do.
                    detail:
                      type: string
                      description: In the source's own words.
                    start:
                      description: When a source first showed it.
                      format: date-time
                      type: string
                    end:
                      format: date-time
                      type: string
                      description: Absent while it lasts.
                    recovery:
                      type: string
                      description: 'Why it has ended: Withdrawn, Reboot, Replaced, Admin or Momentary.'
                    scope:
                      description: Whether it is one card's or the node's.
                      enum:
                      - Card
                      - Node
                      type: string
                    cards:
                      description: The indices of the cards that it concerns.
                      items:
                        type: integer
                      type: array
                    attribution:
                      description: 'Inferred: a card has failed, but no source names its index.'
                      enum:
                      - Exact
                      - Inferred
                      type: string
                    model:
                      type: string
                      description: The card's model.
                    uuid:
                      type: string
                      description: The card's UUID. It is never a guess.
                    serial:
                      type: string
                      description: The card's serial number.
                    pciAddress:
                      type: string
                      description: Where the card sits.
                    driverVersion:
                      type: string
                      description: The driver that it had.
                    pods:
                      items:
                        properties:
                          namespace:
                            description: The pod's namespace.
                            type: string
                          podName:
                            description: The pod's name.
                            type: string
                          podID:
                            type: string
                            description: The pod's UID.
                          workload:
                            description: Its top owner, as Kind/name.
                            type: string
                          attribution:
                            description: 'Inferred: it was on the node, and no source says whether it had the card.'
                            enum:
                            - Exact
                            - Inferred
                            type: string
                        required:
                        - namespace
                        - podName
                        - workload
                        - attribution
                        type: object
                      type: array
                      description: The pods that it hit.
                    podsLeftOut:
                      type: boolean
                      description: There were more pods than are listed.
                    relapses:
                      format: int32
                      type: integer
                      description: 'How often it came back within 30 seconds. 2 stands for more: it flaps.'
                    nodeCards:
                      format: int32
                      type: integer
                      description: How many cards the node had.
                    nodeUUIDs:
                      format: int32
                      type: integer
                      description: How many of them had a UUID.
                    rebooted:
                      items:
                        type: string
                      type: array
                      description: The signals that have not been seen since a reboot.
                  required:
                  - id
                  - severity
                  - cause
                  - signals
                  - start
                  - scope
                  - cards
                  - attribution
                  type: object
                type: array
                description: Those that last, and up to 20 that have ended, by their start.
              lastKnown:
                properties:
                  nodeUID:
                    type: string
                    description: The node that it was seen on.
                  inventory:
                    type: string
                    description: The cards and units, in a form that only the operator reads.
                  unhealthy:
                    items:
                      type: integer
                    type: array
                    description: The indices of the cards that did not work.
                  missingSince:
                    format: date-time
                    type: string
                    description: Since when it has stood in for labels or capacity that vanished.
                  bootID:
                    type: string
                    description: The node's boot, by which a reboot is noticed.
                  booted:
                    format: date-time
                    type: string
                    description: When that boot was first seen.
                  spent:
                    items:
                      properties:
                        card:
                          format: int32
                          type: integer
                          description: Absent for the node.
                        signal:
                          description: What a source has said.
                          type: string
                        until:
                          format: date-time
                          type: string
                          description: 'Absent: for as long as it goes on saying so.'
                      required:
                      - signal
                      type: object
                    type: array
                    description: Signals that have been dealt with, and open no further fault.
                type: object
                description: What stands for five minutes when the node's labels or capacity vanish.
              observedGeneration:
                format: int64
                type: integer
                description: The generation that this status was worked out for.
              conditions:
                items:
                  properties:
                    type:
                      description: What the condition is about, in CamelCase.
                      maxLength: 316
                      pattern: ^([a-z0-9]([-a-z0-9.]*[a-z0-9])?/)?[A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?$
                      type: string
                    status:
                      description: Whether it holds.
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
                      description: The cause, in CamelCase, for programs.
                    message:
                      maxLength: 32768
                      type: string
                      description: The cause, for people.
                    lastTransitionTime:
                      format: date-time
                      type: string
                      description: When `status` last changed.
                    observedGeneration:
                      format: int64
                      minimum: 0
                      type: integer
                      description: The object's generation that this was worked out for.
                  required:
                  - type
                  - status
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
                description: Ready, Degraded, Schedulable, Identified, Consistent, SpecValid; at times Overheated,
                  HoldersListed and KeepsFailing.
            type: object
            description: The account.
            x-kubernetes-map-type: atomic
        type: object
{{- end }}
