"""Asking one rule about hosts. On each, every group takes the first device that has room."""

from accel_sched.model.rule import FleetRule
from tests.engine.builder import GPU, every_option, gpus, request


def with_rule(rule, wants, fleet, **circumstances):
    """Return a cycle whose context has the rule's survey, even if the rule is in no order."""
    cycle = request(wants, fleet, **circumstances)
    context = cycle.ranking.context
    if isinstance(rule, FleetRule):
        context.findings[rule] = rule.survey(context, cycle.ranking.view())
    return cycle


def says(rule, wants, host, **circumstances):
    """Return the rule's refusal with its code, or else its reason. The host's name is "a"."""
    cycle = with_rule(rule, wants, {"a": host}, **circumstances)
    context, option = cycle.ranking.context, every_option(cycle, "a")[0]
    if refusal := rule.refuses(context, option):
        return f"refused ({refusal.code}): {refusal.reason}"
    _, reason, severity = rule.score(context, option)
    return f"{severity.name.lower()}: {reason}" if severity else reason


def costs(rule, wants, hosts, **circumstances):
    """Return each host's cost. Their names are "a", "b" and so on."""
    fleet = dict(zip("abcdefghij", hosts))
    cycle = with_rule(rule, wants, fleet, **circumstances)
    return [rule.score(cycle.ranking.context, every_option(cycle, name)[0]).cost for name in fleet]


def ranks(rule, wants, hosts, **circumstances):
    """Return each host's rank, from 1 for the lowest cost."""
    found = costs(rule, wants, hosts, **circumstances)
    return [sorted(set(found)).index(cost) + 1 for cost in found]


def applies(rule, wants, host, **circumstances):
    cycle = request(wants, {"a": host}, **circumstances)
    assert cycle.offers.by_host, "the host cannot serve the request"
    return rule.applies(cycle.ranking.context)


def pool_says(rule, keys, room, amount, **facts):
    """Return the code with which a pool that has these keys and this room refuses a host."""
    metadata = {f"accel_sched:{key}": str(value) for key, value in keys.items()}
    cycle = request([GPU] * amount, {"a": gpus(4, of=4, metadata=metadata)}, project="a" * 32)
    host = cycle.fleet.hosts["a"]._replace(**facts)
    refusal = rule.refusal_in(cycle.ranking.context, host, dict.fromkeys(host.pools, room))
    return refusal and refusal.code
