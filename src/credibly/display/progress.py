"""Progress and the time left, shown only when work is slow and someone is watching."""

import math
import os
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, Self, TypeVar

_Item = TypeVar("_Item")
SECONDS_BEFORE_A_BAR = 1.5
# Work inside other work gets a line only if it lasts long enough to be read.
_SECONDS_BEFORE_AN_INNER_BAR = 0.5
_this_thread = threading.local()


@dataclass(frozen=True)
class Stage:
    """A labelled run of steps: `first` were done when it `began`, and `done` when it `moved`."""

    label: str
    steps: int
    first: int
    began: float
    done: int
    moved: float

    def seconds_left(self, now: float) -> float | None:
        """Estimate the time left from the pace so far. A slow step takes none from later ones."""
        if self.done == self.first:
            return None
        pace = (self.moved - self.began) / (self.done - self.first)
        return max(pace * (self.steps - self.done) - min(now - self.moved, pace), 0.0)


class Progress:
    """A progress bar. One that is opened inside another gets a line below the other's."""

    def __init__(self) -> None:
        self.stage: Stage | None = None

    def __enter__(self) -> Self:
        self._is_outermost = not hasattr(_this_thread, "display")
        if self._is_outermost:
            _this_thread.display = _Display() if _is_watched() else None
        self._display: _Display | None = _this_thread.display
        if self._display is not None:
            self._display.nested.append(self)
        return self

    def __exit__(self, *_: object) -> None:
        if self._is_outermost:
            del _this_thread.display
        if self._display is not None:
            if self._is_outermost:
                self._display.close()
            self._display.nested.remove(self)

    def show(self, label: str, done: int, steps: int) -> None:
        if self._display is None:
            return
        stage, now = self.stage, time.monotonic()
        if stage is None or (label, steps) != (stage.label, stage.steps) or done < stage.done:
            self.stage = Stage(label, steps, done, now, done, now)
        elif done > stage.done:
            self.stage = replace(stage, done=done, moved=now)
        if now >= self._display.due:
            self._display.open()

    def over(self, label: str, items: Sequence[_Item]) -> Iterator[_Item]:
        for done, item in enumerate(items):
            self.show(label, done, len(items))
            yield item


@contextmanager
def unwatched() -> Iterator[None]:
    """Show no progress inside: a worker's is shown by whoever waits for it."""
    before = dict(vars(_this_thread))
    _this_thread.display = None
    try:
        yield
    finally:
        del _this_thread.display
        vars(_this_thread).update(before)


def _is_watched() -> bool:
    """Guess whether a terminal or notebook is watching, without the cost of importing rich."""
    is_terminal = getattr(sys.stderr, "isatty", bool)()
    return is_terminal or "ipykernel" in sys.modules or bool(os.environ.get("FORCE_COLOR"))


class _Display:
    """The bars on screen. A timer opens them, since a single step may take minutes."""

    def __init__(self) -> None:
        self.nested: list[Progress] = []
        self.due = time.monotonic() + SECONDS_BEFORE_A_BAR
        self._live: Any = None
        self._lock = threading.Lock()
        self._timer = threading.Timer(SECONDS_BEFORE_A_BAR, self.open)
        self._timer.daemon = True
        self._timer.start()

    def open(self) -> None:
        with self._lock:
            if self.due == math.inf:
                return
            self.due = math.inf
            from rich.console import Console
            from rich.live import Live

            console = Console(stderr=True)
            if console.is_jupyter or (console.is_terminal and not console.is_dumb_terminal):
                self._live = Live(
                    console=console,
                    transient=True,
                    redirect_stdout=False,
                    get_renderable=self._bars,
                )
                self._live.start(refresh=True)

    def close(self) -> None:
        self._timer.cancel()
        with self._lock:
            self.due = math.inf
            if self._live is not None:
                self._live.stop()
        self._timer.join()

    def _bars(self) -> Any:
        from rich.progress_bar import ProgressBar
        from rich.table import Table

        grid, now = Table.grid(padding=(0, 1)), time.monotonic()
        for stage in filter(None, [each.stage for each in list(self.nested)]):
            if grid.row_count and now - stage.began < _SECONDS_BEFORE_AN_INNER_BAR:
                continue
            share = min(stage.done / max(stage.steps, 1), 0.99)
            bar, left = ProgressBar(1, share, width=20), stage.seconds_left(now)
            clock = f"{_duration(now - stage.began)} so far"
            clock = clock if left is None else f"{_duration(left)} left"
            grid.add_row("  " * grid.row_count + stage.label, bar, f"{share:4.0%}", clock)
        return grid


def _duration(seconds: float) -> str:
    minutes, rest = divmod(max(math.ceil(seconds), 1), 60)
    if minutes >= 60:
        return f"{minutes // 60} h {minutes % 60} min"
    return f"{minutes} min {rest} s" if minutes else f"{rest} s"
