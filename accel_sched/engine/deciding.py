"""Step 6, Record: the Decision for one server, and its words. It says only what is known."""

from __future__ import annotations

import collections
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence

from accel_sched.engine.ranking import Ranking
from accel_sched.engine.screening import Ranked, Screening
from accel_sched.hostlist import natural_order
from accel_sched.model import decision
from accel_sched.model.classes import HOST_CLASSES
from accel_sched.model.decision import Choice, Decision, DeviceChoice, Refusal, Removal
from accel_sched.model.groups import describe_group
from accel_sched.model.hosts import format_mebibytes
from accel_sched.model.options import Option, Severity, Share
from accel_sched.text import printable

RUNNERS_UP = 3
MAX_REFUSALS = 5
# The states of a device, the worst first.
_STATES = ("overwrite", "blank", "warm", "free")


def decide(
    server: str, ranking: Ranking, screening: Screening, ranked: Sequence[Ranked]
) -> Decision:
    """Return the Decision for a server that goes to the first of the ranked hosts."""
    if screening.screens_all and ranking.context.is_first_server:
        choices = list(_every_choice(ranking, screening, ranked))
    else:
        leading = itertools.islice(_leading_options(ranking, ranked), 1 + RUNNERS_UP)
        choices = [describe(ranking, option, weight) for option, weight in leading]
    return Decision(
        server,
        choices[0],
        runners_up=tuple(choices[1:]),
        refusals=_refusals(ranking),
        asked=_describe_request(ranking, is_refused=False),
        lost_claims=screening.lost_claims,
        ranking=tuple([entry.best.option for entry in ranked]),
    )


def refuse(server: str, ranking: Ranking, screening: Screening, is_malformed: bool) -> Decision:
    """Return the Decision for a server that has no host."""
    refusals = () if is_malformed else _refusals(ranking)
    return Decision(
        server,
        None,
        _cause(ranking, screening, is_malformed, bool(refusals)),
        runners_up=tuple(_every_choice(ranking, screening, ()) if screening.screens_all else ()),
        refusals=refusals,
        filters=tuple(Removal(name, n) for name, n in screening.removals().items() if n),
        asked=_describe_request(ranking, is_refused=True),
        lost_claims=screening.lost_claims,
    )


def describe(ranking: Ranking, option: Option, weight: float | None) -> Choice:
    """Every rule has its say, so a new rule explains itself with no further code."""
    context = ranking.context
    refusals = filter(None, (rule.refuses(context, option) for rule in ranking.rules))
    scores = (rule.score(context, option) for rule in ranking.rules)
    remarks: list[tuple[Severity | None, str]] = [(said.severity, said.reason) for said in refusals]
    remarks += [(score.severity, score.reason) for score in scores if score.reason]
    devices = tuple(_device(ranking, option, share) for share in option.shares)
    if severities := [severity for severity, _ in remarks if severity]:
        verdict = max(severities).name.lower()
    else:
        verdict = min((device.state for device in devices), key=_STATES.index, default="free")
    return Choice(
        ranking.label(option.host),
        verdict,
        devices,
        tuple(f"{severity.name.lower()}: {why}" if severity else why for severity, why in remarks),
        None if weight is None else round(weight, 2) + 0.0,  # The sum turns -0.0 into 0.0.
    )


def reason_for(choice: Choice, name_of: Callable[[str], str] = str) -> str:
    """``name_of`` names a provider, as placement's reply has only uuids."""
    devices = [
        f"{describe_group(device.group)} on {name_of(device.provider)}: {device.description}"
        for device in choice.devices
    ]
    are_plain = all(device.state == "free" and not device.function for device in choice.devices)
    if devices[1:] and are_plain and len({device.description for device in choice.devices}) == 1:
        counts = collections.Counter(name_of(device.provider) for device in choice.devices)
        names = [
            name if counts[name] == 1 else f"{counts[name]} on {name}"
            for name in sorted(counts, key=natural_order)
        ]
        devices = [f"{', '.join(names)}: each {choice.devices[0].description}"]
    return printable("; ".join([*devices, *choice.remarks])) or "the server asks for no accelerator"


def cause_in_words(code: str, last_filter: str | None) -> str:
    """Say why a server has no host. The code may be one that only a later release knows."""
    if not last_filter:
        return decision.CAUSES.get(code, code)
    return f"{last_filter} removed the last hosts" + " partway through a batch" * (
        code == decision.TOO_FEW
    )


def refusal_in_words(refused: Refusal) -> str:
    return printable(f"{refused.reason} (hosts: {refused.hosts})")


def _device(ranking: Ranking, option: Option, share: Share) -> DeviceChoice:
    group, device, _, fit = share
    if group.tracked:
        description = f"a free {device.resource_class}, which nova-compute will pick"
        return DeviceChoice(group.suffix, option.host.uuid, "free", description)
    if fit:
        return ranking.fleet.regions.describe(ranking.context, share)
    memory = f", with {format_mebibytes(size)}" if (size := share.fitting_memory) else ""
    return DeviceChoice(group.suffix, device.provider, "free", f"a free device{memory}")


def _leading_options(
    ranking: Ranking, ranked: Sequence[Ranked]
) -> Iterator[tuple[Option, float | None]]:
    """Yield each host's best, and then the first host's other options."""
    yield from ((entry.best.option, entry.weight) for entry in ranked)
    host, best, weight = ranked[0]
    if ranking.context.groups:
        for other in ranking.options(host):
            if not other.refusal and other.option.candidate != best.option.candidate:
                yield other.option, weight


def _every_choice(
    ranking: Ranking, screening: Screening, ranked: Sequence[Ranked]
) -> Iterable[Choice]:
    """Nova keeps some hosts out, and then what we make of their devices does not matter."""
    tie_break = ranking.context.request.tie_break
    removed = dict.fromkeys(
        screening.rejected, "the scheduler has no such host in its enabled cells"
    )
    for name, hosts in screening.removed_by.items():
        meaning = ", which is down or disabled" if name == decision.COMPUTE_FILTER else ""
        removed.update(dict.fromkeys(hosts, f"Nova's {name} removes the host{meaning}"))
    weights = {entry.host: entry.weight for entry in ranked}
    unranked = sorted(ranking.offers.by_host.keys() - weights - removed.keys(), key=tie_break)
    for host in [*weights, *unranked]:
        for judged in ranking.options(host):
            yield describe(ranking, judged.option, weights.get(host))
    for host in sorted(removed, key=tie_break):
        name = ranking.label(ranking.fleet.hosts[host])
        yield Choice(name, decision.FILTERED, remarks=(removed[host],))


def _refusals(ranking: Ranking) -> tuple[Refusal, ...]:
    counts = collections.Counter(
        why for host in ranking.offers.hosts for why in ranking.standing(host).refusals
    )
    commonest = sorted(counts.items(), key=lambda item: (-item[1], item[0]))[:MAX_REFUSALS]
    return tuple(Refusal(why.code, why.reason, hosts) for why, hosts in commonest)


def _cause(ranking: Ranking, screening: Screening, is_malformed: bool, has_refusals: bool) -> str:
    if not ranking.offers.is_answered:
        return decision.NO_REPLY
    if is_malformed and ranking.offers.by_host:
        return decision.MALFORMED
    if ranking.placed:
        return decision.TOO_FEW
    if screening.lost_claims:
        return decision.CLAIMS_LOST
    if screening.rejected or ranking.offers.rejected:
        return decision.FILTERED
    return decision.UNSAFE if has_refusals else decision.NO_CANDIDATES


def _describe_request(ranking: Ranking, is_refused: bool) -> tuple[str, ...]:
    """Return a line for each set of identical groups. A PCI alias makes a group for each device."""
    request, asks = ranking.context.request, {}
    # Until a reply shows otherwise, a custom class is taken for an accelerator.
    for group in ranking.context.groups if ranking.offers.by_host else request.accelerators.groups:
        function = f" with {group.function.label}" if group.function else ""
        asks[group.suffix] = group.amounts, function, bool(group.tracked)
    # A companion, such as a NIC, may be what no host has.
    if is_refused:
        for other in request.accelerators.all_groups:
            if amounts := tuple(
                item for item in other.resources.items() if item[0] not in HOST_CLASSES
            ):
                asks.setdefault(other.suffix, (amounts, "", bool(other.tracked)))

    alike = collections.defaultdict(list)
    for suffix, ask in asks.items():
        alike[ask, request.pci_request(suffix) is not None].append(suffix)
    lines = []
    for ((amounts, function, is_tracked), is_alias), suffixes in alike.items():
        if is_alias:
            subject, times = "PCI alias:", len(suffixes)
        elif suffixes[1:]:
            subject, times = f"groups {', '.join(s or 'unsuffixed' for s in suffixes)}: each", 1
        else:
            subject, times = f"{describe_group(suffixes[0])}:", 1
        joint = " or " if is_tracked else " and "
        asked = joint.join(f"{times * amount} {name}" for name, amount in amounts)
        lines.append(f"{subject} {asked}{function}")
    return tuple(lines)
