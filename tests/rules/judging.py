"""Asking one rule about hosts. On each, every group takes the first device that has room."""

from tests.schedule.builder import every_option, request


def says(rule, wants, host, **circumstances):
    """Return the rule's refusal with its code, or else its reason. The host's name is "a"."""
    state = request(wants, {"a": host}, **circumstances)
    option = every_option(state, "a")[0]
    if refusal := rule.refuses(state, option):
        return f"refused ({refusal.code}): {refusal.reason}"
    _, reason, severity = rule.score(state, option)
    return f"{severity.name.lower()}: {reason}" if severity else reason


def ranks(rule, wants, hosts, **circumstances):
    """Return each host's rank, from 1 for the lowest cost. Their names are "a", "b" and so on."""
    fleet = dict(zip("abcdefghij", hosts))
    state = request(wants, fleet, **circumstances)
    costs = [rule.score(state, every_option(state, name)[0]).cost for name in fleet]
    return [sorted(set(costs)).index(cost) + 1 for cost in costs]


def applies(rule, wants, host, **circumstances):
    state = request(wants, {"a": host}, **circumstances)
    assert state.offers, "the host cannot serve the request"
    return rule.applies(state)
