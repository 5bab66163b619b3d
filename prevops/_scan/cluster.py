"""Run the pieces of a batch on a Dask cluster."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeVar

from prevops._base import PrevopsError, Unavailable, need
from prevops._config import Dask, scrub

Total = TypeVar("Total")

_CONNECT_SECONDS = 20
_WAIT_FOR_WORKER_SECONDS = 300  # time enough for a cluster that scales up from nothing


def sum_on_cluster(
    dask: Dask, work: Callable[[Any], Total], items: Sequence[Any], zero: Total
) -> Total:
    """Add up what `work` returns for each item. Dask runs a dead worker's items again."""
    distributed = need("distributed", extra="dask", purpose="dask.address")
    total: Any = zero
    try:
        with distributed.Client(
            dask.address, timeout=_CONNECT_SECONDS, set_as_default=False
        ) as client:
            futures = client.map(partial(_attempt, work), items, pure=False, key="prevops")
            futures.reverse()
            while futures:  # in order, so that sums and the first error are always the same
                result = _result(client, futures.pop())
                if isinstance(result, PrevopsError):
                    raise result
                total += result
    except PrevopsError:
        raise
    except Exception as error:
        raise Unavailable(
            scrub(f"The Dask cluster at {dask.address} failed ({type(error).__name__}: {error}). ")
            + "Check dask.address, and that its workers have this version of prevops."
        ) from None
    return total


def _attempt(work: Callable[[Any], Total], item: Any) -> Total | PrevopsError:
    # Returned, not raised: a worker logs a failed task's arguments and a traceback.
    try:
        return work(item)
    except PrevopsError as error:
        return error


def _result(client: Any, future: Any) -> Any:
    """Wait for as long as there is a worker to wait for."""
    while True:
        try:
            return future.result(timeout=_CONNECT_SECONDS)
        except TimeoutError:
            if future.status == "error":
                raise
            client.wait_for_workers(1, timeout=_WAIT_FOR_WORKER_SECONDS)
