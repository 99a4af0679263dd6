"""The program. A command imports what it needs when it runs, so that --help and the agent stay light."""

import atexit
import gc
import os
import re
import sys
from typing import Annotated

import typer

from gputracker import __version__
from gputracker.cli import history_commands, past_commands, read_commands, serve_commands
from gputracker.cli.budgets_command import budgets
from gputracker.cli.reclaim_command import reclaim
from gputracker.cluster.decode.limits import RECURSION_LIMIT
from gputracker.ledger.errors import UserError
from gputracker.presentation.text import printable

app = typer.Typer(
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120},
)
for command in (*read_commands.COMMANDS, *past_commands.COMMANDS, budgets, reclaim, *serve_commands.COMMANDS):
    app.command()(command)
app.add_typer(history_commands.app, name="history")


@app.callback(invoke_without_command=True)
def _root(
    context: typer.Context, version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False
) -> None:
    """Shows which GPUs a Kubernetes cluster has, who holds them, what is free, what they cost and which ones fail.

    A flag can also be set with a variable: --prometheus-url is GPUTRACKER_PROMETHEUS_URL, and so on.
    """
    if context.invoked_subcommand is None:
        print(__version__ if version else context.get_help())


def _as_in_kubectl(argument: str) -> str:
    """kubectl reads `-n=team` as `-n team`. Typer would take the equals sign for a part of the value."""
    return re.sub(r"^(-[a-zA-Z])=(?=.)", r"\1", argument)


def main() -> None:
    sys.setrecursionlimit(RECURSION_LIMIT)
    # Python would look through every object for garbage once more as it exits.
    atexit.register(gc.freeze)
    try:
        status = app(list(map(_as_in_kubectl, sys.argv[1:])), standalone_mode=False)
        sys.stdout.flush()
    except BrokenPipeError:  # As after `| head`.
        os._exit(0)
    except (KeyboardInterrupt, typer.Abort):
        status = 130
    except MemoryError:
        # Printing may need memory, and the traceback still holds all of it.
        os.write(2, b"error: out of memory; a dump takes about twice its size, and JSON less than YAML\n")
        os._exit(2)
    except Exception as error:
        # A mistake in the command line, of whichever class this release of typer gives it.
        usage = getattr(error, "format_message", None)
        if not (usage or isinstance(error, UserError)):
            raise
        # A message about usage repeats the arguments, of which one may be an address with a password.
        message = re.sub(r"://\S*@", "://", usage()) if usage else str(error)
        print(f"error: {printable(' '.join(message.split()))}", file=sys.stderr)
        status = 2
    sys.exit(status)
