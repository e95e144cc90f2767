"""The servers that run on another function than they asked for, or on none."""

from __future__ import annotations

import collections
from collections.abc import Iterator, Mapping, Sequence

from accel_sched.clients.compute import NovaServer
from accel_sched.clients.concurrency import fan_out
from accel_sched.clients.cyborg import BIND_FAILED, BOUND, CyborgRequest
from accel_sched.commands.audit.evidence import Evidence, finding
from accel_sched.commands.shared.findings import Finding
from accel_sched.errors import HttpError, ServiceError
from accel_sched.fpga import profiles, resolution
from accel_sched.fpga.bitstreams import Knowledge
from accel_sched.fpga.identifiers import Ident, overlap
from accel_sched.fpga.keeper import holds
from accel_sched.fpga.keeper.snapshot import Site
from accel_sched.fpga.own_profiles import COPY_PREFIX
from accel_sched.fpga.regions import Region
from accel_sched.fpga.request import FunctionRequest
from accel_sched.model.groups import DEVICE_PROFILE_KEY, Profile, flavor_groups, profile_group
from accel_sched.request import extra_specs

# A server in any other status is on its host, or would find the same device when it is started.
_NOT_RUNNING = ("BUILD", "DELETED", "ERROR", "SHELVED_OFFLOADED", "UNKNOWN")
_FIX = "shelve and unshelve the server, or delete it; an idle region can then be loaded again"


def findings(site: Site, evidence: Evidence) -> Iterator[Finding]:
    requests = _by_server_and_profile(evidence)
    if not requests:
        return
    ids = sorted({server for server, _ in requests})
    try:
        servers = dict(zip(ids, fan_out(site.nova.server, ids, "server")))
    except ServiceError as error:
        # The error's own text names a server, and so might differ in the second reading.
        how = f"answered {error.status}" if isinstance(error, HttpError) else "could not be read"
        cause = f"no server's function was checked, as Nova's API {how}"
        fix = "see that nova-api is up, and lets this user read the servers of every project"
        yield finding("unchecked-servers", "Nova", cause, fix)
        return
    stored = {profile.name: profile.groups for profile in site.cyborg.profiles()}
    for (uuid, profile), own in requests.items():
        server = servers[uuid]
        if server and server.status not in _NOT_RUNNING and not server.task:
            # A flavor's keys say nothing of the device of a port, which has its own profile.
            is_flavors = server.specs.get(DEVICE_PROFILE_KEY) == profile
            specs = server.specs if is_flavors or profile.startswith(COPY_PREFIX) else {}
            asked = _required(evidence, stored.get(profile, ()), specs)
            yield from _of_server(evidence, server, asked, own)


def _by_server_and_profile(evidence: Evidence) -> dict[tuple[str, str], list[CyborgRequest]]:
    """Return the ended binds of the servers that hold their regions."""
    found = collections.defaultdict(list)
    for request in evidence.seen.requests:
        region, server = request.provider or "", request.instance or ""
        has_ended = request.state in (BOUND, BIND_FAILED) and region in evidence.seen.regions
        if has_ended and server in evidence.consumers[region] and not holds.is_hold(server):
            found[server, request.profile].append(request)
    return found


def _required(
    evidence: Evidence, profile: Profile, specs: Mapping[str, str]
) -> list[FunctionRequest]:
    """Return the functions that the profile's groups require, as the scheduler resolves them."""
    own = [profile_group(index, keys) for index, keys in enumerate(profile)]
    groups, vocabulary = [*flavor_groups(specs), *own], evidence.vocabulary
    parsed = extra_specs.parse(specs, {group.suffix for group in groups}, vocabulary)
    parsed.requested_keys.extend(profiles.parse(profile, own).requested_keys)
    request = resolution.resolve(groups, parsed, Knowledge(evidence.library), vocabulary)
    functions = (group.function for group in request.groups if group.cyborg_binds)
    return [function for function in functions if function and function.required]


def _of_server(
    evidence: Evidence,
    server: NovaServer,
    asked: Sequence[FunctionRequest],
    requests: Sequence[CyborgRequest],
) -> Iterator[Finding]:
    seen, who = evidence.seen, f"server {server.name} ({server.id})"
    for failed in (str(r.provider) for r in requests if r.state == BIND_FAILED):
        cause = f"{who} is {server.status} with no device, as its bind failed"
        yield finding("no-function", seen.name(failed), cause, _FIX, server.id)
    spare, unmet = sorted(str(r.provider) for r in requests if r.state == BOUND), []
    if len(spare) < len(requests) or not evidence.loading.isdisjoint(spare):
        return
    # The server needs each function on some region of its own. An image is the most exacting.
    for function in sorted(asked, key=lambda function: not function.image):
        if match := next((uuid for uuid in spare if _serves(seen.regions[uuid], function)), None):
            spare.remove(match)
        else:
            unmet.append(function)
    for function, uuid in zip(unmet, spare):
        region, wanted = seen.regions[uuid], function.label
        if not (held := _held(region)):
            code, found = "no-function", "no function"
        elif overlap(held, function.functions) and region.record:
            code, found = "wrong-function", f"image {region.record.image}"
            wanted = f"image {function.image}"
        else:
            names = {evidence.library.names.get(ident.id, ident.id) for ident in held}
            code, found = "wrong-function", " and ".join(sorted(names))
        cause = f"{who} asked for {wanted}, but the region holds {found}"
        yield finding(code, seen.name(uuid), cause, _FIX, server.id)


def _serves(region: Region, function: FunctionRequest) -> bool:
    """Where nothing can be known, the server has the benefit of the doubt."""
    if region.record is None or (region.programmable and not region.images):
        return True
    if function.image and region.record.image not in (None, function.image, region.skipped):
        return False
    if not function.functions:
        return bool(_held(region))
    return overlap(function.functions, _held(region))


def _held(region: Region) -> frozenset[Ident]:
    """A faulty region offers nothing to new servers, but those on it have what the agent reads."""
    if not region.fault:
        return region.functions
    read = region.record.read if region.record else None
    return region.published if read is None else read
