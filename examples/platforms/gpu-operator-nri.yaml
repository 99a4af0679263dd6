# The NVIDIA GPU Operator with cdi.nriPluginEnabled, which has no runtime class. Not tried there.
# The plugin obeys this annotation only in the GPU Operator's namespace, and in those that its toolkit's
# NRI_MANAGEMENT_CDI_DEVICE_NAMESPACES lists:
# https://github.com/NVIDIA/nvidia-container-toolkit/tree/main/cmd/nvidia-ctk-installer
telemetry:
  enabled: true
  agent:
    podAnnotations:
      nvidia.cdi.k8s.io/container.agent: management.nvidia.com/gpu=all
