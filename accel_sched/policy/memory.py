"""Device memory: the smallest device that has enough goes first."""

from collections.abc import Iterator, Sequence

from accel_sched.model.amounts import format_mebibytes
from accel_sched.model.providers import Candidate, Fleet, amounts_in
from accel_sched.model.request import MemoryRequest
from accel_sched.model.vocabulary import is_memory
from accel_sched.policy.obstacles import Obstacle, Severity, unmet

# Sorts a device with no memory that fits after every real one.
_NO_FITTING_MEMORY = 2**40


def fitting(requests: Sequence[MemoryRequest], sizes: Sequence[int]) -> int:
    """The least memory, of the device's own and its card's, that meets what can be met."""
    met = [asked.mebibytes for asked in requests if asked.mebibytes <= max(sizes, default=0)]
    return min(size for size in sizes if size >= max(met)) if met else _NO_FITTING_MEMORY


def shortfalls(requests: Sequence[MemoryRequest], sizes: Sequence[int]) -> Iterator[Obstacle]:
    most = max(sizes, default=0)
    for asked in requests:
        if most < asked.mebibytes and (most or not asked.unreported_passes):
            has = f"has {format_mebibytes(most)} of" if most else "reports no"
            reason = f"it {has} memory, and {format_mebibytes(asked.mebibytes)} is wanted"
            yield unmet(asked.required, "memory", reason)


def from_another_card(accelerator: str, candidate: Candidate, fleet: Fleet) -> Iterator[Obstacle]:
    own = set(fleet.lineage(accelerator))
    if any(is_memory(name) and uuid not in own for uuid, name, _ in amounts_in(candidate)):
        yield Obstacle(Severity.UNSAFE, "memory", "the memory would come from another card")
