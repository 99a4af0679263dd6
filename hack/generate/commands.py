"""Makes the page of commands and flags from the program's help."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

import typer

from gputracker.cli.main import app
from hack.generate.markdown import code, table

# A flag that this many commands have is listed once, at the end of the page.
_SHARED_FROM = 3
_HEADINGS = ("flag", "meaning", "variable")


class _Flag(NamedTuple):
    usage: str
    meaning: str
    variables: str


def page() -> Iterator[str]:
    commands = dict(_commands(typer.main.get_command(app), "gputracker"))
    flags = {name: list(_flags(command)) for name, command in commands.items()}
    users: defaultdict[_Flag, list[str]] = defaultdict(list)
    for name in commands:
        for flag in flags[name]:
            users[flag].append(name.removeprefix("gputracker "))

    yield "# Commands and flags"
    yield (
        "[The command line](../cli.md) explains what all commands have in common. A flag that several commands take\n"
        "is listed once, under [Shared flags](#shared-flags)."
    )
    for name, command in commands.items():
        yield f"## {name}"
        yield command.help
        if own := [flag for flag in flags[name] if len(users[flag]) < _SHARED_FROM]:
            yield table(_HEADINGS, own)

    yield "## Shared flags"
    shared = defaultdict(list)
    for flag, names in users.items():
        if len(names) >= _SHARED_FROM:
            shared[code(*names)].append(flag)
    for commands_that_share, group in shared.items():
        yield f"For {commands_that_share}:"
        yield table(_HEADINGS, group)


# Typer keeps the classes of its commands and parameters private.
def _commands(command: Any, name: str) -> Iterator[tuple[str, Any]]:
    yield name, command
    for word, subcommand in getattr(command, "commands", {}).items():
        yield from _commands(subcommand, f"{name} {word}")


def _flags(command: Any) -> Iterator[_Flag]:
    for parameter in command.params:
        if record := parameter.get_help_record(typer.Context(command)):
            usage, meaning = record
            if parameter.param_type_name == "argument":
                usage = usage.partition(" <")[0].upper()
            variables = [parameter.envvar] if isinstance(parameter.envvar, str) else parameter.envvar or []
            yield _Flag(code(usage), meaning, code(*variables))
