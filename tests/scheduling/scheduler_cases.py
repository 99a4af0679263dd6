"""Seeded random clusters and jobs. Names, labels and topology keys are a case's own, so cases can share a cluster."""

import random
from dataclasses import dataclass

from hack.builders import GPU, dra_device, gpu_node, node, pod, resource_claim, resource_slice
from hack.job_builders import bound_volume, claim_template

CLASS, MIG = "gpu.nvidia.com", "nvidia.com/mig-1g.10gb"
_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
_TOLERATIONS = [
    {"operator": "Exists"},
    {"key": "team", "value": "x"},
    {"key": "team", "operator": "Exists", "effect": "NoSchedule"},
    {"key": "node.kubernetes.io/unschedulable", "operator": "Exists"},
]


@dataclass
class Case:
    name: str
    nodes: list[str]
    objects: list[dict]
    # Each pod with the number of its replicas.
    sets: list[tuple[dict, int]]


def case_of(seed, name, *, gang):
    """One seed gives one case, under any name."""
    maker = _Maker(random.Random(seed), name)
    nodes = [f"{name}-n{at}" for at in range(maker.pick.randint(2, 4 if gang else 3))]
    for one in nodes:
        maker.add_node(one)
    roles = maker.pick.choice(["x", "x", "xy"]) if gang else "x"
    sets = [(maker.asking(role), maker.pick.randint(3 - len(roles), 5 - len(roles)) if gang else 1) for role in roles]
    return Case(name, nodes, maker.objects, sets)


class _Maker:
    def __init__(self, pick, name):
        self.pick, self.name, self.objects = pick, name, []
        self.zone, self.host = f"zone-{name}", f"host-{name}"
        self.kind = pick.choice(["whole", "whole", "whole", "sliced", "mig", "dra", "dra"])

    def chance(self, share):
        return self.pick.random() < share

    def add_node(self, name):
        pick, cards = self.pick, self.pick.choice([1, 2, 4, 8])
        sizes = {"cpu": pick.choice([8, 32, 32]), "memory": "64Gi", "pods": pick.choice([2, 9, 9, 9])}
        if self.kind == "dra":
            body = node(name, **sizes)
            devices = [dra_device(f"gpu-{at}", "16Gi", type="gpu", productName="Tesla T4") for at in range(cards)]
            self.objects.append(resource_slice(name, devices))
        elif self.kind == "mig":
            body = gpu_node(name, 1, "NVIDIA-A100-SXM4-80GB", 81920, **sizes).mig({"1g.10gb": min(cards, 7)})
        else:
            body = gpu_node(name, cards, **sizes)
            body = body.time_sliced(2) if self.kind == "sliced" and self.chance(0.7) else body.failing(self.chance(0.2))
        zone = pick.choice(["a", "a", "b", "b", "c", None])
        body.labels({"case": self.name, self.zone: zone, self.host: name, "rank": str(pick.randrange(4))})
        if self.chance(0.15):
            body.tainted("team", pick.choice("xy"), pick.choice(["NoSchedule", "NoExecute", "PreferNoSchedule"]))
        self.objects.append(body.cordoned() if self.chance(0.08) else body)
        if self.chance(0.5):
            self.add_holder(name)

    def add_holder(self, node_name):
        body = self.demand(pod(f"on-{node_name}"), self.pick.choice("xyz"), 1).spec(nodeName=node_name)
        if self.kind == "dra":
            self.objects.append(resource_claim(f"of-{node_name}", node_name, "gpu-0"))
            # A claim that is allocated keeps its device, though no pod uses it.
            body = body.claims(f"of-{node_name}") if self.chance(0.7) else body
        if self.chance(0.15):
            body.spec(affinity={"podAntiAffinity": {_REQUIRED: [self.term()]}})
        self.objects.append(body)

    def demand(self, body, role, units):
        pick = self.pick
        body.labels({"role": f"{self.name}-{role}"}).asks("cpu", pick.choice(["500m", "500m", 4]))
        body.asks("memory", pick.choice(["1G", "1G", "24Gi"]))
        if self.kind != "dra":
            body.asks(MIG if self.kind == "mig" else GPU, units)
        if self.chance(0.15):
            limits = {"cpu": 3} | ({GPU: 1} if self.kind in ("whole", "sliced") else {})
            init = {"name": "init", "image": "example.invalid/init", "resources": {"limits": limits}}
            body.spec(initContainers=[init | pick.choice([{}, {"restartPolicy": "Always"}])])
        if self.chance(0.12):
            body["spec"]["containers"][0]["ports"] = [{"containerPort": 80, "hostPort": 8080}]
        return body

    def selector(self):
        return {"matchLabels": {"role": f"{self.name}-{self.pick.choice('xxxyz')}"}}

    def term(self):
        return {"topologyKey": self.pick.choice([self.zone, self.host]), "labelSelector": self.selector()}

    def asking(self, role):
        pick, name, units = self.pick, f"{self.name}-{role}", self.pick.choice([1, 1, 1, 2, 2, 4])
        body = self.demand(pod(name), role, units).spec(
            nodeSelector={"case": self.name} | ({self.zone: "b"} if self.chance(0.08) else {}),
            tolerations=pick.sample(_TOLERATIONS, pick.randrange(2)),
            affinity=self.affinity(),
            topologySpreadConstraints=[self.spread()] if self.chance(0.3) else [],
        )
        if self.kind == "dra":
            self.objects.append(claim_template(name, CLASS, units))
            body.spec(resourceClaims=[{"name": "gpu", "resourceClaimTemplateName": name}])
        if self.chance(0.12):
            self.objects += bound_volume(name, self.zone, pick.choice("ab"))
            body.spec(volumes=[{"name": "data", "persistentVolumeClaim": {"claimName": name}}])
        return body

    def affinity(self):
        rules = [
            {"key": self.zone, "operator": "In", "values": ["a", "c"]},
            {"key": self.zone, "operator": "NotIn", "values": ["a"]},
            {"key": self.zone, "operator": "DoesNotExist"},
            {"key": "rank", "operator": "Gt", "values": ["0"]},
            {"key": "rank", "operator": "Lt", "values": ["3"]},
        ]
        terms = [{"matchExpressions": self.pick.sample(rules, self.pick.randint(1, 2))} for _ in range(2)]
        kinds = {
            "nodeAffinity": {"nodeSelectorTerms": terms},
            "podAffinity": [self.term()],
            "podAntiAffinity": [self.term()],
        }
        return {kind: {_REQUIRED: rule} for kind, rule in kinds.items() if self.chance(0.22)}

    def spread(self):
        extras = [{}, {}, {"minDomains": 3}, {"nodeAffinityPolicy": "Ignore"}, {"nodeTaintsPolicy": "Honor"}]
        rule = {"maxSkew": self.pick.choice([1, 1, 2]), "whenUnsatisfiable": "DoNotSchedule"}
        return self.term() | rule | self.pick.choice(extras)
