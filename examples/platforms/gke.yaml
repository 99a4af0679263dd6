# GKE Standard, with the driver that GKE installs. Not tried there.
# No NVIDIA runtime runs on these nodes, so the agent mounts the driver as GKE's own device plugin does:
# https://github.com/GoogleCloudPlatform/container-engine-accelerators/blob/master/cmd/nvidia_gpu/device-plugin.yaml
telemetry:
  enabled: true
  agent:
    securityContext: {privileged: true}
    extraEnv:
      - {name: LD_LIBRARY_PATH, value: /usr/local/nvidia/lib64}
    extraVolumes:
      - {name: nvidia, hostPath: {path: /home/kubernetes/bin/nvidia, type: DirectoryOrCreate}}
      - {name: dev, hostPath: {path: /dev}}
    extraVolumeMounts:
      - {name: nvidia, mountPath: /usr/local/nvidia, readOnly: true, mountPropagation: HostToContainer}
      - {name: dev, mountPath: /dev}
