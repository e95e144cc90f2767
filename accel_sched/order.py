"""The order of all rules. An earlier rule always beats a later one.

Any rule may refuse an option, and nothing outweighs a refusal. Nova's own weighers come after the
last tier. Hosts that still tie fill in one fixed order, though of very many only some are drawn.
"""

from accel_sched.fpga import rules as fpga
from accel_sched.model.rule import Order, Tier
from accel_sched.pci import rules as pci
from accel_sched.rules.affinity_room import AffinityRoom
from accel_sched.rules.closeness import Closeness
from accel_sched.rules.enough_memory import EnoughMemory
from accel_sched.rules.guarantee import Guarantee
from accel_sched.rules.known_rack import KnownRack
from accel_sched.rules.limit import Limit
from accel_sched.rules.near_companions import NearCompanions
from accel_sched.rules.one_rack import OneRack
from accel_sched.rules.packing import Packing
from accel_sched.rules.scarcity import Scarcity
from accel_sched.rules.separate_cards import SeparateCards
from accel_sched.rules.smallest_memory import SmallestMemory
from accel_sched.rules.soft_policy import SoftPolicy
from accel_sched.rules.spread_companions import SpreadCompanions
from accel_sched.rules.together import Together
from accel_sched.rules.whole_hosts import WholeHosts
from accel_sched.rules.whole_racks import WholeRacks

ORDER: Order = {
    # Hosts and regions in doubt go last, as do those that a pool would keep from the server.
    Tier.SAFETY: [
        pci.Buildable(),
        fpga.OneFunctionPerRegion(),
        fpga.Doubt(),
        Limit(),
        Guarantee(),
        WholeHosts(),
    ],
    # The server group comes before what suits one server.
    Tier.SERVER_GROUP: [SoftPolicy(), AffinityRoom()],
    # The server need not wait for its device to be programmed.
    Tier.READINESS: [fpga.Warmth()],
    # It gets what it asks for.
    Tier.FIT: [
        fpga.FunctionAvailable(),
        fpga.CurrentImage(),
        EnoughMemory(),
        Together(),
        fpga.KnownFit(),
        SmallestMemory(),
    ],
    # It destroys the least of what others would use.
    Tier.LOSS: [fpga.LOSS],
    # It is near the other servers of its job, and its devices work well together.
    Tier.LOCALITY: [
        KnownRack(),
        OneRack(),
        SeparateCards(),
        Closeness(),
        pci.FewNodes(),
        NearCompanions(),
    ],
    # It leaves the most for later servers.
    Tier.PACKING: [Packing(), WholeRacks()],
    Tier.SCARCITY: [Scarcity()],
    # The last of these only refuses or remarks, and is the same on every host.
    Tier.WITHIN_HOST: [SpreadCompanions(), pci.Enforceable()],
}
