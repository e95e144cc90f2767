"""The difference between a host in the file and its tree in placement. No I/O."""

import dataclasses
import enum
from collections.abc import Iterable, Iterator, Mapping, Sequence

from accel_sched.fpga.identifiers import overlap
from accel_sched.fpga.marks import marks_in
from accel_sched.fpga.vocabulary import PROGRAMMABLE, Vocabulary
from accel_sched.inventory.hardware import Part
from accel_sched.model import ownership
from accel_sched.model.classes import is_memory
from accel_sched.model.ownership import our_inventories
from accel_sched.model.providers import Inventory, Provider, is_drained


class Action(enum.Enum):
    CREATE = "create"
    UPDATE = "update"
    REMOVE = "remove"
    # It differs from the file, and is meant to.
    KEEP = "keep"
    # It should change, and cannot yet.
    BLOCKED = "blocked"


@dataclasses.dataclass(frozen=True)
class Change:
    action: Action
    # Empty for a provider that does not exist yet.
    before: Provider
    after: Provider
    reason: str = ""


@dataclasses.dataclass(frozen=True)
class Tree:
    """One host. Both mappings are by uuid."""

    # What the file describes, parents first. The providers are empty.
    described: Mapping[str, tuple[Provider, Part]]
    # These are our own providers in placement.
    providers: Mapping[str, Provider]
    # These include other people's providers.
    listed: Sequence[Provider]


def locate(root: Provider, parts: Iterable[Part]) -> dict[str, tuple[Provider, Part]]:
    by_name = {root.name: root}
    described = {}
    for part in parts:
        provider = by_name[part.name] = ownership.new_child(by_name[part.parent], part.name)
        described[provider.uuid] = provider, part
    return described


def plan(tree: Tree, prune: bool, vocabulary: Vocabulary) -> list[Change]:
    """In the order in which to write, so that a run may end after any write.

    Removals come before additions, so that no hardware is offered twice. But only a device's
    inventories record that it is drained, so drained ones are added before the old ones go.
    """
    leftovers = list(_remove(tree, prune))
    staying = [change.before for change in leftovers if change.action is not Action.REMOVE]
    changes = [*leftovers, *_describe(tree, staying, vocabulary)]
    return sorted(changes, key=lambda change: not takes_over_a_drain(change))


def takes_over_a_drain(change: Change) -> bool:
    added = our_inventories(change.after).values()
    return not our_inventories(change.before) and bool(added) and all(map(is_drained, added))


def _describe(tree: Tree, staying: Sequence[Provider], vocabulary: Vocabulary) -> Iterator[Change]:
    blocked = set()
    for uuid, (new, part) in tree.described.items():
        before = tree.providers.get(uuid, new)
        traits, note = _traits(before.traits, part.traits, vocabulary)
        inventories = _inventories(before, part.totals, _starts_drained(before, tree))
        after = dataclasses.replace(before, traits=traits, inventories=inventories)
        if reason := _in_use(before, after) or _offered_twice(before, after, staying):
            blocked.add(uuid)
            yield Change(Action.BLOCKED, before, before, reason)
        elif new.parent in blocked and uuid not in tree.providers:
            # The new region would offer the hardware that a server holds through its device.
            yield Change(Action.BLOCKED, before, before, "its device is blocked")
        elif uuid not in tree.providers:
            yield Change(Action.CREATE, before, after)
        elif after != before:
            yield Change(
                Action.UPDATE, before, after, note or _stale_mark(before, after, vocabulary)
            )
        elif note:
            yield Change(Action.KEEP, before, before, note)


def _traits(
    present: frozenset[str], in_file: frozenset[str], vocabulary: Vocabulary
) -> tuple[frozenset[str], str]:
    """The traits to set, and a note if the provider holds a function that is not the file's."""
    theirs = ownership.other_peoples(present) - in_file
    traits = theirs | in_file | ownership.bookkeeping(in_file)
    loaded = sorted(trait for trait in theirs if vocabulary.meaning(trait).function)
    if not loaded:
        return traits, ""
    if PROGRAMMABLE not in traits:
        return traits, f"not programmable, yet someone else set {', '.join(loaded)}"
    ours = {trait for trait in in_file if vocabulary.meaning(trait).function}
    if overlap(vocabulary.functions_in(ours), vocabulary.functions_in(loaded)):
        return traits - (ours - present), ""
    return traits - ours, f"holds {', '.join(loaded)}, loaded since"


def _stale_mark(before: Provider, after: Provider, vocabulary: Vocabulary) -> str:
    """A file is no evidence of what was loaded, and a running server may depend on the mark."""
    was, now = (
        {function.id for function in vocabulary.functions_in(p.traits)} for p in (before, after)
    )
    if was == now or not marks_in(before.traits):
        return ""
    return f"its mark stays; if it is out of date, run accel-sched unmark {before.name}"


def _starts_drained(provider: Provider, tree: Tree) -> bool:
    """New inventory follows the provider's own, or if it has none, the rest of its device's."""
    inventories = list(our_inventories(provider).values())
    if not inventories:
        device = provider.uuid if provider.parent == provider.root else provider.parent
        for other in tree.providers.values():
            if device in (other.uuid, other.parent):
                inventories += our_inventories(other).values()
    return bool(inventories) and all(map(is_drained, inventories))


def _inventories(
    before: Provider, totals: Mapping[str, int], starts_drained: bool
) -> dict[str, Inventory]:
    """The file sets totals. What is reserved, and every other field, is the operator's."""
    after = {n: found for n, found in before.inventories.items() if not ownership.is_our_class(n)}
    for name, total in totals.items():
        if old := before.inventories.get(name):
            reserved = total if is_drained(old) else min(old.reserved, total)
            after[name] = old._replace(total=total, reserved=reserved)
        else:
            after[name] = Inventory(total, reserved=total if starts_drained else 0)
    return after


def _in_use(before: Provider, after: Provider) -> str:
    """Placement itself refuses to drop a class that is in use, but not to shrink it."""
    for name, old in before.inventories.items():
        new = after.inventories.get(name, Inventory(0))
        room = (new._replace(reserved=0) if is_drained(old) else new).capacity
        used = before.used.get(name, 0)
        if new.total < old.total and used > room:
            return f"servers hold {used} of {name}, and the file leaves room for {room}"
    return ""


def _offered_twice(before: Provider, after: Provider, staying: Sequence[Provider]) -> str:
    """A device cannot become one accelerator while its former regions still stand for it."""
    if all(map(is_memory, after.inventories.keys() - before.inventories.keys())):
        return ""
    regions = [other.name for other in staying if other.parent == before.uuid]
    return f"its former region {min(regions)} has to be pruned first" if regions else ""


def _remove(tree: Tree, prune: bool) -> Iterator[Change]:
    remaining = {provider.uuid: provider for provider in tree.listed}
    extra = [provider for uuid, provider in tree.providers.items() if uuid not in tree.described]
    for provider in sorted(extra, key=lambda p: (p.parent == p.root, p.name)):
        below = [other.name for other in remaining.values() if other.parent == provider.uuid]
        if not prune:
            yield Change(Action.KEEP, provider, provider, "not in the file; --prune removes it")
        elif any(provider.used.values()):
            yield Change(Action.BLOCKED, provider, provider, "not in the file, but servers hold it")
        elif below:
            reason = f"not in the file, but {min(below)} is under it"
            yield Change(Action.BLOCKED, provider, provider, reason)
        else:
            del remaining[provider.uuid]
            yield Change(Action.REMOVE, provider, provider)
