"""Maps identifiers that do not spell out a model, such as PCI device ids, to the model that they mean."""

from collections.abc import Mapping

IDENTIFIERS: Mapping[str, str] = {
    # GKE's accelerator types; each machine series has one kind of board.
    # nvidia-tesla-v100 is not among them, because EKS nodes with either size of V100 carry it too.
    "nvidia-tesla-a100": "A100 SXM4 40GB",
    "nvidia-a100-80gb": "A100 SXM4 80GB",
    "nvidia-h100-80gb": "H100 SXM5",
    "nvidia-h100-mega-80gb": "H100 SXM5",
    "nvidia-h200-141gb": "H200",
    # CoreWeave states the memory in the label of its other A100s.
    "a100_nvlink": "A100 SXM4 40GB",
    # PCI device ids, which the AMD and Intel labellers write: https://pci-ids.ucw.cz and
    # https://github.com/ROCm/gpu-operator/blob/6df13c17/helm-charts-k8s/templates/gpu-nfd-default-rule.yaml
    "738c": "MI100",
    "738e": "MI100",
    "73a1": "V620",
    "73ae": "V620 MxGPU",
    "7408": "MI250X",
    "740c": "MI250X/MI250",
    "740f": "MI210",
    "7410": "MI210 VF",
    "7460": "V710",
    "7461": "V710 MxGPU",
    "74a0": "MI300A",
    "74a1": "MI300X",
    "74a2": "MI308X",
    "74a5": "MI325X",
    "74a8": "MI308X HF",
    "74a9": "MI300X HF",
    "74b5": "MI300X VF",
    "74b6": "MI308X VF",
    "74b9": "MI325X VF",
    "74bc": "MI308X HF VF",
    "74bd": "MI300X HF VF",
    "75a0": "MI350X",
    "75a3": "MI355X",
    "75a8": "MI350P",
    "75b0": "MI350X VF",
    "75b3": "MI355X VF",
    "75b8": "MI350P VF",
    "56c0": "Flex 170",
    "56c1": "Flex 140",
    "0bd5": "Max 1550",
    "0bda": "Max 1100",
}
