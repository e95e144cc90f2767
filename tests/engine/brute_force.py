"""What the rules make of each host, worked out afresh for every option.

This shares the rules and the readers with the engine, and none of its caches: each host is read by
itself into a fleet of its own, each candidate comes from a whole listing, and nothing is kept.
"""

import collections
import types

from accel_sched.engine.fleet import Fleet
from accel_sched.engine.offers import Offers
from accel_sched.engine.options import Judge
from accel_sched.fpga import fit
from accel_sched.fpga.fleet import RegionReader
from accel_sched.model.candidates import amounts_in, by_host
from accel_sched.model.fragmentation import Packer
from accel_sched.model.hosts import HostFacts
from accel_sched.model.locations import Topology
from accel_sched.model.numa import after_seating
from accel_sched.model.options import Outlook
from accel_sched.model.rule import FleetRule
from accel_sched.pci.tracker import PciTracker
from tests.engine.builder import DEFAULTS, TOPOLOGY_KEYS, placement, report_of, summaries_of


class World:
    """The builder's hosts, which change only as servers are built on them."""

    def __init__(self, cycle, hosts, order, members, multipliers):
        self.hosts = dict(hosts)
        self.placed = []
        self._cycle, self._order = cycle, order
        self._members, self._multipliers = collections.Counter(members), multipliers
        self._query = cycle.fetchers[0].fold.query
        self._offered = list(cycle.offers.by_host)

    def standings(self):
        """Return each offered host's least costs, or None if every option is refused."""
        context, rules = self._context()
        with_room = (name for name in self._offered if any(self._options(context, name)))
        view = types.SimpleNamespace(
            hosts=[self._read(name).hosts[name] for name in with_room],
            placed=self.placed,
            is_usable=lambda host: True,
        )
        view.tally = lambda count: collections.Counter(
            item for host in view.hosts for item in count(context, host)
        )
        found = {}
        for name in self._offered:
            judged = []
            for option in self._options(context, name):
                for rule in rules:
                    if isinstance(rule, FleetRule):
                        context.findings[rule] = rule.survey(context, view)
                refusal = next(filter(None, (r.refuses(context, option) for r in rules)), None)
                judged.append((refusal, tuple(r.score(context, option).cost for r in rules)))
            found[name] = min((costs for refusal, costs in judged if not refusal), default=None)
        return found

    def build(self, option):
        """Play placement and nova-compute."""
        name = option.host.uuid
        self.placed.append(self._read(name).hosts[name])
        self.hosts[name] = self._with(self.hosts[name], option)
        self._members[name] += self._cycle.request.server_group.exists

    def _with(self, host, option):
        taken = collections.Counter({(u, rc): n for u, rc, n in amounts_in(option.candidate)})
        name = option.host.uuid
        for _, device in option.build.picked:
            taken[device.provider.replace("pool ", f"{name}."), device.resource_class] += 1

        def after(uuid, provider):
            resources = {
                rc: (total, used + taken[uuid, rc])
                for rc, (total, used) in provider.resources.items()
            }
            children = [after(f"{uuid}.{n}", child) for n, child in enumerate(provider.children)]
            pool = provider.pool and provider.pool._replace(
                free=sum(total - used for total, used in resources.values())
            )
            return provider._replace(resources=resources, children=tuple(children), pool=pool)

        nodes = after_seating(host.nodes, option.build.seating, self._cycle.request.size.cells)
        return after(name, host)._replace(nodes=nodes)

    def _context(self):
        """The request's own fields come from the cycle. All that is about hosts is replaced."""
        given, shapes = self._cycle.ranking.context, self._cycle._history.shapes

        def cost(host, taken, seating):
            return Packer(shapes._counts).cost(host, given.shape, taken, seating)

        packing = types.SimpleNamespace(cost=cost, models=Packer(shapes._counts).models)
        fields = {**vars(given), "packing": packing, "findings": {}, "room": self._room}
        fields.pop("required_levels", None)
        context = type(given)(**fields | {"is_first_server": not self.placed})
        return context, [r for own in self._order.values() for r in own if r.applies(context)]

    def _room(self, host, most):
        """Build one server after another on the host, and then put the host back."""
        name, (context, rules) = host.uuid, self._context()
        before, count = self.hosts[name], 0
        local = [rule for rule in rules if not isinstance(rule, FleetRule)]
        while count < most:
            options = (o for o in self._options(context, name) if o.build.outlook is Outlook.FITS)
            safe = (o for o in options if not any(rule.refuses(context, o) for rule in local))
            if not (option := next(safe, None)):
                break
            self.hosts[name], count = self._with(self.hosts[name], option), count + 1
        self.hosts[name] = before
        return count

    def _options(self, context, name):
        reply = placement(self._query, summaries_of({name: self.hosts[name]}))
        for candidate in by_host(reply).get(name, ()):
            fleet = self._read(name)
            yield Judge(context, [], fleet, Offers(fleet)).option(name, candidate)

    def _read(self, name):
        host, like = self.hosts[name], self._cycle.fleet
        tracker = PciTracker(
            like.vocabulary.classes, like.tracker._serves, like.tracker._counts_come_from_tracker
        )
        regions = RegionReader(like.vocabulary, self._cycle.request.accelerators.function_of)
        regions.fit = fit.of_region
        fleet = Fleet(like.vocabulary, tracker, regions)
        fleet._devices._parse_once = fleet._devices._parse
        fleet.update(summaries_of({name: host}))
        racks = Topology(TOPOLOGY_KEYS, [(dict(zip(TOPOLOGY_KEYS, host.location)), [name])])
        facts = HostFacts(
            report_of(name, host),
            self._multipliers.get(name, DEFAULTS),
            name,
            metadata={key: frozenset([value]) for key, value in host.metadata},
            location=racks.locate(name),
            group_members=self._members[name],
        )
        fleet.read({name: facts})
        return fleet
