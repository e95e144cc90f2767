"""The guard at each entry from Nova: a fault of ours is logged, and Nova goes on without us."""

from __future__ import annotations

import collections
import contextvars
import copy
import dataclasses
import functools
import inspect
from collections.abc import Callable
from typing import Any, NoReturn, TypeVar, cast

from oslo_log import log

from accel_sched.nova.cells import Cells

LOG = log.getLogger(__name__)
F = TypeVar("F", bound=Callable[..., Any])


@dataclasses.dataclass
class Running:
    """The scheduling request that this thread is in."""

    # This is the ScheduledRequest, or None after a fault.
    request: Any
    # Even without us, Nova is not to wait for a failing cell again.
    cells: Cells


# Nova passes no one object to the query, the filters, the weighers and the claim. It does run
# them all in the request's own thread or greenthread.
running: contextvars.ContextVar[Running | None] = contextvars.ContextVar("running", default=None)


def current_request() -> Any:
    found = running.get()
    return found.request if found else None


def give_up() -> None:
    """Call this while handling the exception. A request's first fault is the one to be logged."""
    found = running.get()
    if not found or found.request:
        LOG.exception("accel-sched failed, and leaves the rest of this request to Nova.")
    if found:
        found.request = None


def guarded(fallback: Callable[..., Any]) -> Callable[[F], F]:
    """Guard a function that Nova calls. After a fault, ``fallback`` gets the same arguments."""

    def decorate(function: F) -> F:
        @functools.wraps(function)
        def entry(*args: Any, **kwargs: Any) -> Any:
            try:
                return function(*args, **kwargs)
            except Exception:
                give_up()
                return fallback(*args, **kwargs)

        return cast(F, entry)

    return decorate


class Call:
    """One call of a method of Nova's. Arguments that we do not know pass through."""

    def __init__(
        self, method: Callable[..., Any], bound: inspect.BoundArguments, repeatable: bool
    ) -> None:
        self.arguments = bound.arguments
        self.repeatable = repeatable
        # These describe the last time that the call was made.
        self.was_made = False
        self.result: Any = None
        self.error: Exception | None = None
        self._method = method
        self._bound = bound

    def proceed(self, /, **changed: Any) -> Any:
        bound = copy.copy(self._bound)
        bound.arguments = collections.OrderedDict(self.arguments, **changed)
        self.was_made, self.error = True, None
        try:
            self.result = self._method(*bound.args, **bound.kwargs)
        except Exception as error:
            self.error = error
            raise
        return self.result

    def fail(self, error: Exception) -> NoReturn:
        """Raise this as Nova's own error, and not as a fault of ours."""
        self.error = error
        raise error

    def settle(self, result: Any) -> None:
        """This is Nova's answer, whatever happens next."""
        self.repeatable, self.was_made, self.result = False, True, result


def wrap(
    method: Callable[..., Any],
    signature: inspect.Signature,
    hook: Callable[[Call], Any],
    repeatable: bool,
) -> Callable[..., Any]:
    """After a fault in the hook, a ``repeatable`` method is called afresh, as Nova called it."""

    @functools.wraps(method)
    def wrapped(*args: Any, **kwargs: Any) -> Any:
        call = Call(method, signature.bind(*args, **kwargs), repeatable)
        try:
            return hook(call)
        except Exception as error:
            if error is call.error:  # Nova's own.
                raise
            give_up()
        if call.repeatable or not call.was_made:
            return call.proceed()
        if call.error:
            raise call.error
        return call.result

    return wrapped
