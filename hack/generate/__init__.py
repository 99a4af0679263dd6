"""Makes the files that come from the source: the CRDs, the chart's copy of them, and the manual's reference pages."""

from pathlib import Path

from hack import REPOSITORY
from hack.generate import chart_values, commands, config_keys, crds, hardware, metrics, resources, routes, scheduling
from hack.generate.markdown import NOTICE

_PAGES = {
    "commands": commands.page,
    "values": chart_values.page,
    "config": config_keys.page,
    "resources": resources.page,
    "metrics": metrics.page,
    "routes": routes.page,
    "scheduling": scheduling.page,
    "catalog": hardware.catalog_page,
    "signals": hardware.signals_page,
    "out-of-service": hardware.out_of_service_page,
}


def generated_files() -> dict[Path, str]:
    """A page is a function that yields its headings, paragraphs and tables."""
    pages = {
        f"docs/reference/{name}.md": f"<!-- {NOTICE} -->\n" + "\n\n".join(page()) + "\n"
        for name, page in _PAGES.items()
    }
    return {REPOSITORY / path: text for path, text in (pages | crds.files()).items()}
