"""Keys about which devices a server gets, where nova-compute picks those and not the scheduler."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from accel_sched.commands.check.missing_profile import ReadFlavor
from accel_sched.commands.shared.aliases import Aliases
from accel_sched.commands.shared.findings import ERROR, WARNING, Finding
from accel_sched.fpga.request import FunctionRequest
from accel_sched.model.groups import ALIAS_KEY, alias_counts
from accel_sched.model.keys import Keyword, RequestedKey, Together
from accel_sched.model.options import Severity
from accel_sched.pci.rules import Unenforceable, unenforceable_keys


def unenforced(flavor: ReadFlavor, aliases: Aliases) -> Iterator[Finding]:
    request, devices = flavor.request, sum(bool(group.tracked) for group in flavor.groups)
    for found in unenforceable_keys(request.groups, request.together, devices):
        refuses = found.obstacle.severity is Severity.UNSAFE
        loss = "every host is refused" if refuses else "the key does nothing"
        cause, level = f"{found.obstacle.reason}, so {loss}", ERROR if refuses else WARNING
        fix = f"remove the key; or, so that the scheduler picks the devices, {_move(aliases)}"
        for key in _keys_behind(found, flavor):
            yield Finding(level, cause, fix, found.obstacle.code, key.key, key.value)


def _move(aliases: Aliases) -> str:
    """Say how to move to PCI in placement, without breaking the aliases on the way."""
    mend = "".join(
        f"mend the line {fault}: {fault.fix}; then " for fault in aliases.faults_in_placement
    )
    return f"{mend}set [pci] report_in_placement and then [filter_scheduler] pci_in_placement"


def _keys_behind(found: Unenforceable, flavor: ReadFlavor) -> Sequence[RequestedKey | Together]:
    asked = found.asked
    if isinstance(asked, Together):
        return [asked]
    if isinstance(asked, FunctionRequest):
        return flavor.function_keys(found.suffix)[:1]
    return [
        key
        for key in flavor.requested_keys
        if key.keyword is Keyword.DEVICE_MEMORY and key.suffix in ("", found.suffix)
        if (key.subject, key.required) == (asked.mebibytes, asked.required)
    ]


def lookalikes(specs: Mapping[str, str], aliases: Aliases) -> Iterator[Finding]:
    """NVIDIA's virtual functions all have their card's ids, whatever their profile."""
    for name, _ in alias_counts(specs):
        others, differ = (
            aliases.lookalikes(name) if name in aliases.verdict.by_name else ([], False)
        )
        if others:
            cause = f"Nova cannot tell alias {name} from {' and '.join(others)}"
            fix = "if they stand for different devices, tell them apart by resource_class or traits"
            if differ:
                cause += ", as it ignores resource_class and traits while pci_in_placement is off"
                fix = _move(aliases)
            level = ERROR if differ else WARNING
            yield Finding(level, cause, fix, "same-devices", ALIAS_KEY, specs[ALIAS_KEY])
