"""A progress bar that appears only when work is slow and someone is watching."""

import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Self, TypeVar

_Item = TypeVar("_Item")
SECONDS_BEFORE_A_BAR = 1.5
_outermost = threading.local()


class Progress:
    """Work inside other work that has a bar gets none of its own."""

    def __init__(self) -> None:
        self.started = time.monotonic()
        self.bar: Any = None

    def __enter__(self) -> Self:
        _outermost.__dict__.setdefault("progress", self)
        return self

    def __exit__(self, *_: object) -> None:
        if _outermost.progress is self:
            del _outermost.progress
        if self.bar is not None:
            self.bar.stop()

    def show(self, label: str, done: int, steps: int) -> None:
        if (
            _outermost.progress is not self
            or time.monotonic() - self.started < SECONDS_BEFORE_A_BAR
        ):
            return
        if self.bar is None:
            import rich.console
            import rich.progress

            console = rich.console.Console(stderr=True)
            is_watched = console.is_terminal or console.is_jupyter
            self.bar = rich.progress.Progress(
                console=console, transient=True, disable=not is_watched, redirect_stdout=False
            )
            self.task = self.bar.add_task(label)
            self.bar.start()
        self.bar.update(self.task, description=label, completed=min(done, steps - 1), total=steps)

    def over(self, label: str, items: Sequence[_Item]) -> Iterator[_Item]:
        for done, item in enumerate(items):
            self.show(label, done, len(items))
            yield item


@contextmanager
def unwatched() -> Iterator[None]:
    """For a worker, whose progress is shown by whoever waits for it."""
    with Progress():
        yield
