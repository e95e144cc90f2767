"""Wrapping methods of Nova's, once it is sure that they are as we expect."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from nova.scheduler import filters

from accel_sched.errors import UnsupportedNova
from accel_sched.nova import guard

SUPPORTED_VERSIONS = range(27, 35)
SUPPORTED_RELEASES = "Nova 27 (2023.1) to 34 (2026.2)"


class Hook(NamedTuple):
    owner: Any
    name: str
    # The hook reads these parameters. Nova may have any others.
    parameters: tuple[str, ...]
    hook: Callable[[guard.Call], Any]
    repeatable: bool = True
    # This stands in for a method whose decorator hides its signature.
    declared: Callable[..., Any] | None = None

    def signature(self) -> inspect.Signature | None:
        method = getattr(self.owner, self.name, None)
        return inspect.signature(self.declared or method) if callable(method) else None


def check(hooks: Iterable[Hook]) -> None:
    """Raise UnsupportedNova unless this Nova has all that the hooks need."""
    supported = f"It supports {SUPPORTED_RELEASES}."
    # Nova 26 has the same methods, but its hosts have no candidates.
    if not hasattr(filters, "CandidateFilterMixin"):
        raise UnsupportedNova(f"accel-sched needs hosts with allocation candidates. {supported}")
    for hook in hooks:
        found = hook.signature()
        if not (found and found.parameters.keys() >= set(hook.parameters)):
            differs = f"takes ({', '.join(found.parameters)})" if found else "is missing"
            raise UnsupportedNova(
                f"accel-sched expects {hook.owner.__name__}.{hook.name} to take "
                f"{', '.join(hook.parameters)}, but in this Nova it {differs}. {supported}"
            )


def install(hooks: tuple[Hook, ...]) -> None:
    """Wrap all of the methods or none. Doing it twice changes nothing."""
    check(hooks)
    for hook in hooks:
        method, signature = getattr(hook.owner, hook.name), hook.signature()
        installed = getattr(method, "accel_sched_hooks", ())
        if signature and hook.hook not in installed:
            wrapped = guard.wrap(method, signature, hook.hook, hook.repeatable)
            vars(wrapped)["accel_sched_hooks"] = (*installed, hook.hook)
            setattr(hook.owner, hook.name, wrapped)
