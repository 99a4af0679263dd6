"""The bar that shows a long load."""

import contextlib
import sys
import time
from collections.abc import Iterator

from gputracker.cache.loading import Progress

_PROGRESS_AFTER_SECONDS = 1


@contextlib.contextmanager
def progress_bar() -> Iterator[Progress]:
    """Shows a progress bar on a terminal, once a load has taken more than a second."""
    if not sys.stderr.isatty():
        yield lambda count: None
        return
    from rich.console import Console
    from rich.progress import BarColumn, TimeElapsedColumn
    from rich.progress import Progress as Bar

    bar = Bar(
        "Reading",
        BarColumn(),
        "{task.completed:,.0f} objects",
        TimeElapsedColumn(),
        console=Console(stderr=True),
        transient=True,
    )
    task, shown_at = bar.add_task("", total=None), time.monotonic() + _PROGRESS_AFTER_SECONDS

    def advance(count: int) -> None:
        bar.advance(task, count)
        if time.monotonic() > shown_at:
            bar.start()

    try:
        yield advance
    finally:
        if bar.live.is_started:
            bar.stop()
