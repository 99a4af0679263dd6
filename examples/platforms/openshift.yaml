# OpenShift with the NVIDIA GPU Operator. Not tried there. Without the agent, no value is needed.
# The agent is privileged and names NVIDIA's runtime, as the GPU Operator's own exporter does:
# https://github.com/NVIDIA/gpu-operator/tree/main/assets/state-dcgm-exporter
# Allow it with: oc adm policy add-scc-to-user privileged --serviceaccount gputracker-agent --namespace gputracker
openshift: true
telemetry:
  enabled: true
  agent:
    runtimeClassName: nvidia
    securityContext: {privileged: true}
