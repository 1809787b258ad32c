"""Shows how training goes: a bar on a terminal, and a line each tenth of the way in a log file."""

import contextlib
from collections.abc import Iterator
from datetime import timedelta

from rich.console import Console
from rich.progress import Progress

from raydebias.train.fit import OnProgress
from raydebias.train.loop import History

_LINES = 10


@contextlib.contextmanager
def training_progress() -> Iterator[OnProgress]:
    console = Console(stderr=True, highlight=False)
    last_logged = (0, 0)  # a training's number of steps, and the tenths of them that were done
    with Progress(console=console, transient=True, disable=not console.is_terminal) as progress:
        bar = progress.add_task("Training", total=None)

        def watch(history: History, _: object) -> None:
            nonlocal last_logged
            progress.update(bar, completed=history.step, total=history.steps)
            if console.is_terminal:
                return
            position = (history.steps, _LINES * history.step // history.steps)
            if position != last_logged:
                time_left = timedelta(seconds=round(history.seconds * (history.steps / history.step - 1)))
                console.print(f"Step {history.step:,} of {history.steps:,}, {time_left} left")
                last_logged = position

        yield watch
