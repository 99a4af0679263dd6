"""Makes the page of the keys of --config from the models that validate the file."""

from collections.abc import Iterator
from typing import get_args

from annotated_types import MaxLen
from pydantic import BaseModel

from gputracker.cli.config_file import Config
from hack.generate.markdown import code, table


def page() -> Iterator[str]:
    yield "# Config keys"
    yield (
        "These are the keys of the chart's value `config`, and of the file that `--config` names.\n"
        "[examples/config.yaml](../../examples/config.yaml) is such a file. An unknown or repeated key, a number\n"
        "that is out of range, and two entries that disagree are errors, and the message names the line.\n"
        "A number other than 0 must be at least 0.000001, and is rounded to twelve decimals."
    )
    yield table(("key", "meaning"), _keys(Config, ""))


def _keys(model: type[BaseModel], prefix: str) -> Iterator[tuple[str, str]]:
    model.model_rebuild()
    for field in model.model_fields.values():
        name = f"{prefix}{field.alias}"
        if not field.description:
            raise ValueError(f"the config key {name} needs a docstring")
        sentences = [field.description]
        if field.is_required():
            sentences.append("Required.")
        sentences += (f"At most {rule.max_length:,} entries." for rule in field.metadata if isinstance(rule, MaxLen))
        yield code(name), " ".join(sentences)
        for candidate in (field.annotation, *get_args(field.annotation)):
            if isinstance(candidate, type) and issubclass(candidate, BaseModel):
                yield from _keys(candidate, f"{name}." if candidate is field.annotation else f"{name}[].")
