"""Shows a command's answer: once, or with --watch whenever it has changed."""

import contextlib
import gc
import io
import re
import sys
import time
from collections.abc import Callable

from gputracker.cli.render import render
from gputracker.cli.sorting import sorted_by
from gputracker.ledger.errors import UserError
from gputracker.presentation.result import Result
from gputracker.presentation.text import printable
from gputracker.presentation.view import Format, View

# Without an operator each round lists the whole cluster, so the pause after a round grows with the time that it took.
_LEAST_REST_SECONDS, _REST_FACTOR = 2, 4
# These JSON values follow the clock, so they would make every round look like a change.
_CLOCK_VALUES = re.compile(
    r'"(lastTransitionTime|idleSeconds|longestIdleSeconds|wastedGPUHours|wastedCost|start_time|end_time)": .*'
)
_CLEAR = "\x1b[H\x1b[2J"


def show(answer: Callable[[], Result], view: View) -> int:
    """Returns the exit status."""

    def ordered() -> Result:
        return sorted_by(answer(), view.sort_by) if view.sort_by else answer()

    began, result = time.monotonic(), ordered()
    if not view.watch:
        render(result, view)
        return result.status
    shown = _show_if_changed(result, view, None)
    while True:
        gc.collect()
        time.sleep(max(_LEAST_REST_SECONDS, _REST_FACTOR * (time.monotonic() - began)))
        began = time.monotonic()
        try:
            shown = _show_if_changed(ordered(), view, shown)
        except UserError as error:
            if shown != (message := f"error: what is shown is out of date: {printable(str(error))}"):
                print(shown := message, file=sys.stderr, flush=True)
            began = time.monotonic()


def _show_if_changed(result: Result, view: View, before: str | None) -> str:
    """Returns the text by which the next round recognises a change."""
    with contextlib.redirect_stdout(text := io.StringIO()), contextlib.redirect_stderr(text):
        render(result, View(Format.JSON) if view.output == Format.YAML else view)
    current = _CLOCK_VALUES.sub("", text.getvalue())
    if current != before:
        if view.is_table and sys.stdout.isatty():
            print(_CLEAR, end="")
        elif before is not None and view.output != Format.JSON:
            print("---" if view.output == Format.YAML else "")
        render(result, view)
        sys.stdout.flush()
    return current
