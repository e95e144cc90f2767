"""A reply of ``GET /allocation_candidates`` in a file."""

from collections.abc import Sequence
from typing import Any

from accel_sched import files
from accel_sched.clients.placement import MICROVERSION
from accel_sched.errors import BadInput
from accel_sched.model.candidates import Candidate, amounts_in
from accel_sched.model.groups import Group, describe_group
from accel_sched.text import printable

# A thousand hosts make about 3 MiB.
MAX_MEBIBYTES = 64


def _record(**fields: Any) -> dict[str, Any]:
    return {**_OBJECT, "required": list(fields), "properties": fields}


def _mapping(values: Any) -> dict[str, Any]:
    return {**_OBJECT, "additionalProperties": values}


_OBJECT = {"description": "an object", "type": "object"}
_COUNT = {"description": "a whole number", "type": "integer", "minimum": 0}
_WORD = {"description": "text", "type": "string"}
_WORDS = {"description": "a list", "type": "array", "items": _WORD}
_CANDIDATE = _record(
    allocations={
        **_mapping(_record(resources=_mapping(_COUNT))),
        "minProperties": 1,
        "description": "a provider or more",
    },
    mappings=_mapping({**_WORDS, "minItems": 1, "description": "a provider or more"}),
)
_SUMMARY = _record(
    resources=_mapping(_record(capacity=_COUNT, used=_COUNT)),
    traits=_WORDS,
    parent_provider_uuid={**_WORD, "type": ["string", "null"]},
    root_provider_uuid=_WORD,
)
_REPLY = _record(
    allocation_requests={**_WORDS, "items": _CANDIDATE},
    provider_summaries=_mapping(_SUMMARY),
)


def read(path: str) -> Any:
    document = files.read_json(path, MAX_MEBIBYTES)
    with document.blamed():
        reply = _unwrap(document.value)
    try:
        files.Entry(reply, path).check(_REPLY)
    except BadInput as error:
        raise BadInput(f"{error}; save the reply at microversion {MICROVERSION}") from None
    with document.blamed():
        _check_references(reply)
    return reply


def groups(reply: Any, asked: Sequence[Group]) -> list[Group]:
    """The flavor's groups, which the reply must answer, and any more that the reply shows."""
    if not reply["allocation_requests"]:
        return list(asked)
    found = {group.suffix: group for group in asked if group.resources}
    first = reply["allocation_requests"][0]
    # The unsuffixed group comes last, and gets the classes that no other has.
    for suffix in sorted(first["mappings"].keys() - found.keys(), reverse=True):
        taken = set() if suffix else {name for group in found.values() for name in group.resources}
        amounts = _amounts(first, suffix)
        found[suffix] = Group(suffix, {name: amounts[name] for name in amounts.keys() - taken})
    for group in asked:
        if group.suffix in found:
            found[group.suffix].required_traits |= group.required_traits
    for candidate in reply["allocation_requests"]:
        for group in (*asked, *found.values()):
            _check_answers(reply, candidate, group)
    return sorted(found.values(), key=lambda group: group.suffix)


def _unwrap(document: Any) -> Any:
    """Tools that record HTTP put the reply in a field, beside the request and the status."""
    replies, pending = [], [document]
    while pending:
        value = pending.pop()
        if isinstance(value, dict) and "allocation_requests" in value:
            replies.append(value)
        elif isinstance(value, (dict, list)):
            pending.extend(value.values() if isinstance(value, dict) else value)
    if len(replies) != 1:
        raise BadInput(f"expected one reply of GET /allocation_candidates, not {len(replies)}")
    return replies[0]


def _check_references(reply: Any) -> None:
    summaries = reply["provider_summaries"]
    for uuid, summary in summaries.items():
        lineage = [uuid]
        while (parent := summaries[lineage[-1]]["parent_provider_uuid"]) in summaries:
            if parent in lineage:
                break
            lineage.append(parent)
        if parent is not None or lineage[-1] != summary["root_provider_uuid"]:
            raise BadInput(f"provider_summaries has no path from {uuid} to its root")
    for candidate in reply["allocation_requests"]:
        for uuid, name, _ in amounts_in(candidate):
            if name not in summaries.get(uuid, {}).get("resources", ()):
                raise BadInput(f"provider_summaries lacks the {name} of {uuid}")
        for uuid in (uuid for some in candidate["mappings"].values() for uuid in some):
            if uuid not in summaries or uuid not in candidate["allocations"]:
                raise BadInput(f"a candidate maps a group to {uuid}, but allocates nothing there")


def _amounts(candidate: Candidate, suffix: str) -> dict[str, int]:
    providers = candidate["mappings"][suffix]
    return {name: amount for uuid, name, amount in amounts_in(candidate) if uuid in providers}


def _check_answers(reply: Any, candidate: Candidate, group: Group) -> None:
    mappings, which = candidate["mappings"], describe_group(group.suffix)
    if group.suffix not in mappings:
        cause = f"it has {' and '.join(map(describe_group, sorted(mappings)))}, but not {which}"
    else:
        summaries = reply["provider_summaries"]
        traits = {trait for uuid in mappings[group.suffix] for trait in summaries[uuid]["traits"]}
        lacking = group.resources.keys() - _amounts(candidate, group.suffix).keys()
        lacking |= group.required_traits - traits
        if forbidden := group.forbidden_traits & traits:
            cause = f"{which} has {min(forbidden)} in it"
        elif lacking:
            cause = f"{which} lacks {min(lacking)} in it"
        else:
            return
    raise BadInput(printable(f"the saved reply answers another request: {cause}"))
