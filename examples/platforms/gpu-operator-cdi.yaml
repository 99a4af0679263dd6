# The NVIDIA GPU Operator with CDI, its default from 25.10. Not tried there.
# NVIDIA's runtime is then not the default one, so a pod that requests no GPU must name it, as the operator's own do:
# https://github.com/NVIDIA/gpu-operator/blob/main/controllers/object_controls.go
telemetry:
  enabled: true
  agent:
    runtimeClassName: nvidia
