# Bottlerocket's NVIDIA variants. Not tried there.
# Their runtime ignores NVIDIA_VISIBLE_DEVICES in a container that lacks SYS_ADMIN:
# https://github.com/bottlerocket-os/bottlerocket-core-kit/tree/develop/packages/nvidia-container-toolkit
telemetry:
  enabled: true
  agent:
    securityContext:
      capabilities: {add: [SYS_ADMIN]}
