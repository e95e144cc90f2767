"""Making many calls at once, with a progress bar."""

from __future__ import annotations

import concurrent.futures
import importlib.util
from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")

# This is below the ten connections that the HTTP library pools for each host.
CONCURRENT_REQUESTS = 8


def fan_out(call: Callable[[T], R], items: Sequence[T], unit: str) -> list[R]:
    """Call for each item concurrently, and show the progress."""
    pool = concurrent.futures.ThreadPoolExecutor(CONCURRENT_REQUESTS)
    try:
        return list(progress(pool.map(call, items), len(items), unit))
    finally:
        pool.shutdown(cancel_futures=True)


def progress(items: Iterable[T], total: int | None, unit: str) -> Iterable[T]:
    """Show a progress bar while the items are used, if standard error is a terminal.

    Nova's own environment may lack the library, and the commands must work there.
    """
    if not importlib.util.find_spec("tqdm"):
        return items
    import tqdm

    return tqdm.tqdm(items, total=total, unit=unit, disable=None, leave=False)
