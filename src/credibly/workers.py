"""Independent pieces of work, on this machine's threads or on a user's executor."""

import pickle
import threading
import warnings
from collections.abc import Callable, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from functools import cached_property
from itertools import chain, pairwise
from typing import Any, Generic, TypeVar

from credibly.display.progress import Progress, unwatched
from credibly.errors import CrediblyError
from credibly.threads import cores, one_blas_thread

_Shared = TypeVar("_Shared")
_Item = TypeVar("_Item")
_Result = TypeVar("_Result")

# Enough to keep a cluster's workers evenly busy, and to lose little with one of them.
_BATCHES_PER_THREAD = 16
_FEWEST_THREADS_EXPECTED = 4
_this_thread = threading.local()


class Workers(Generic[_Shared]):
    """A runner of `task(shared, item)` for each item. Results never depend on who does the work.

    `executor` is None, a `concurrent.futures` executor or a Dask client. Tasks are functions of a
    module, so that they can be sent to other processes.
    """

    def __init__(self, shared: _Shared, executor: Any = None) -> None:
        require_executor(executor)
        self.shared, self.executor = shared, executor

    def map(
        self,
        label: str,
        task: Callable[[_Shared, _Item], _Result],
        items: Sequence[_Item],
        threads: bool = True,
    ) -> list[_Result]:
        """Return the task's result for each item. Tasks that use all cores want `threads=False`."""
        with Progress() as progress, one_blas_thread():
            if self.executor is not None and items:
                if isinstance(self.executor, Executor):
                    # An executor cannot keep data on its workers, so each gets a single batch.
                    batches = _dealt(items, getattr(self.executor, "_max_workers", cores()))
                    return _collect(progress, label, self.executor, task, self.shared, batches)
                return self._on_cluster(progress, label, task, items)
            if not threads or min(len(items), cores()) < 2 or hasattr(_this_thread, "is_worker"):
                return [task(self.shared, item) for item in progress.over(label, items)]
            with ThreadPoolExecutor(cores()) as pool:
                return _collect(progress, label, pool, task, self.shared, _dealt(items, len(items)))

    @cached_property
    def _on_workers(self) -> Any:
        """The shared value as a Dask future, which unlike scattered data outlives any worker."""
        import cloudpickle

        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            return self.executor.submit(pickle.loads, cloudpickle.dumps(self.shared), pure=False)

    def _on_cluster(
        self, progress: Progress, label: str, task: Callable[..., _Result], items: Sequence[Any]
    ) -> list[_Result]:
        from dask.distributed import KilledWorker

        # An adaptive cluster grows with the number of tasks that wait.
        threads = max(sum(self.executor.nthreads().values()), _FEWEST_THREADS_EXPECTED)
        batches = _dealt(items, _BATCHES_PER_THREAD * threads)
        try:
            return _collect(progress, label, self.executor, task, self._on_workers, batches)
        except KilledWorker as error:
            raise CrediblyError(
                "The cluster lost every worker that took up one piece of the work. They may be "
                "short of memory: see their logs."
            ) from error


def in_threads(
    label: str, task: Callable[[_Item], _Result], items: Sequence[_Item]
) -> list[_Result]:
    return Workers(task).map(label, lambda run, item: run(item), items)


def require_executor(executor: Any) -> None:
    if not (executor is None or isinstance(executor, Executor) or hasattr(executor, "nthreads")):
        raise CrediblyError(
            "executor must be a concurrent.futures executor or a dask.distributed Client, not a "
            f"{type(executor).__name__}."
        )


def _dealt(items: Sequence[_Item], most: int) -> list[Sequence[_Item]]:
    count = min(len(items), max(most, 1))
    return [items[a:b] for a, b in pairwise(len(items) * i // count for i in range(count + 1))]


def _collect(
    progress: Progress,
    label: str,
    executor: Any,
    task: Callable[..., _Result],
    shared: Any,
    batches: list[Sequence[Any]],
) -> list[_Result]:
    futures = [executor.submit(_Batch(task, batch), shared) for batch in batches]
    try:
        return list(chain.from_iterable(each.result() for each in progress.over(label, futures)))
    except BaseException:
        for future in futures:
            future.cancel()
        raise


class _Batch:
    """A task and its items, as a callable since Dask would search arguments for its keys."""

    def __init__(self, task: Callable[[Any, Any], Any], items: Sequence[Any]) -> None:
        self.task, self.items = task, items

    def __call__(self, shared: Any) -> list[Any]:
        _this_thread.is_worker = True
        try:
            with unwatched(), one_blas_thread():
                return [self.task(shared, item) for item in self.items]
        finally:
            vars(_this_thread).clear()
