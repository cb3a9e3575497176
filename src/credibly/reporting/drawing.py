"""Drawing a report's plots, on several cores where the process is ours to fork."""

import multiprocessing
import signal
import sys
import threading
import warnings
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from multiprocessing.connection import Connection, wait
from typing import cast

from credibly.display.progress import Progress, unwatched
from credibly.reporting.figures import Picture, Planned, rendered
from credibly.threads import cores

_MOST_PROCESSES = 4


@contextmanager
def drawn(plots: Sequence[Planned], may_fork: bool) -> Iterator[Iterator[Picture]]:
    """Give the pictures in order. Those that are never asked for need not be drawn.

    Matplotlib holds the interpreter's lock, so threads would gain nothing, and a new interpreter
    would spend the gain on imports. Forking is safe only on Linux, with no other thread.
    """
    with ExitStack() as stack:
        pipes: list[Connection] = []
        count = min(cores(), len(plots), _MOST_PROCESSES)
        if may_fork and count > 1 and sys.platform == "linux" and threading.active_count() == 1:
            with suppress(OSError):
                for first in range(count):
                    _fork(plots, range(first, len(plots), count), pipes, stack)
        pictures = _gathered(plots, pipes)
        progress = stack.enter_context(Progress())
        yield (next(pictures) for _ in progress.over("Drawing", plots))


def _fork(
    plots: Sequence[Planned], share: range, pipes: list[Connection], stack: ExitStack
) -> None:
    """Start a process that draws its `share` of the plots, and add its pipe to `pipes`.

    A pipe has one writer and one reader, so either sees at once that the other has died. The
    shared queue of a process pool would break, or hang on half a message.
    """
    reader, writer = multiprocessing.Pipe(duplex=False)
    pipes.append(stack.enter_context(reader))

    def draw() -> None:
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        for pipe in pipes:
            pipe.close()
        # The parent draws what does not arrive, and so meets any error itself.
        with suppress(Exception), unwatched():
            for number in share:
                writer.send((number, rendered(plots[number])))

    process = multiprocessing.get_context("fork").Process(target=draw)
    with writer, warnings.catch_warnings():
        # Python counts the idle threads of C libraries, which prepare for a fork.
        warnings.filterwarnings("ignore", ".* is multi-threaded", DeprecationWarning)
        process.start()
    stack.callback(process.join)
    stack.callback(process.kill)


def _gathered(plots: Sequence[Planned], pipes: list[Connection]) -> Iterator[Picture]:
    """Yield each picture as it comes down the `pipes`, or draw it here once all have closed."""
    arrived: dict[int, Picture] = {}
    for number, planned in enumerate(plots):
        while pipes and number not in arrived:
            for pipe in cast(list[Connection], wait(pipes)):
                try:
                    arrived.update([pipe.recv()])
                except (EOFError, OSError):
                    pipes.remove(pipe)
        yield arrived.pop(number) if number in arrived else rendered(planned)
