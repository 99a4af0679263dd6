"""Makes the CRDs, and the chart's templates for them."""

import json
from itertools import chain

import yaml

from gputracker.resources.base import Json
from gputracker.resources.crds import custom_resource_definitions
from gputracker.resources.names import CRD_LABEL
from hack.generate.markdown import NOTICE

_SWITCHES = {
    "GPUTracker": ".Values.crds.gpuTracker",
    "GPUNode": ".Values.crds.gpuNode",
    "GPU": ".Values.crds.gpu",
    # No other product has this CRD, so it is left out only for those who install all CRDs in another way.
    "GPUBudget": "or .Values.crds.gpuTracker .Values.crds.gpuNode .Values.crds.gpu",
}


def files() -> dict[str, str]:
    text_by_path = {}
    for crd in custom_resource_definitions():
        name, switch = crd["metadata"]["name"], _SWITCHES[crd["spec"]["names"]["kind"]]
        text_by_path[f"crds/{name}.yaml"] = f"# {NOTICE}\n{_yaml(crd)}"
        own = " ".join(map(json.dumps, chain(*({CRD_LABEL: "true"} | crd["metadata"]["labels"]).items())))
        crd["metadata"]["labels"] = "LABELS"
        labels = f"{{{{ merge (dict {own}) (.Values.commonLabels | default dict) | toJson }}}}"
        body = _yaml(crd).replace("LABELS", labels, 1)
        template = f"{{{{- /* {NOTICE} */ -}}}}\n{{{{- if {switch} }}}}\n{body}{{{{- end }}}}\n"
        text_by_path[f"charts/gputracker/templates/crds/{name}.yaml"] = template
    return text_by_path


def _yaml(crd: Json) -> str:
    return yaml.safe_dump(json.loads(json.dumps(crd)), sort_keys=False, width=110)
