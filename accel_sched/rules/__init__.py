"""The rules, in their order. An earlier rule always beats a later one.

Any rule may refuse an option, and nothing outweighs a refusal. Nova's own weighers come after the
last rule, and then chance.
"""

from accel_sched.rules.affinity_room import AffinityRoom
from accel_sched.rules.base import Rule
from accel_sched.rules.buildable import Buildable
from accel_sched.rules.closeness import Closeness
from accel_sched.rules.current_image import CurrentImage
from accel_sched.rules.doubt import Doubt
from accel_sched.rules.enforceable import Enforceable
from accel_sched.rules.enough_memory import EnoughMemory
from accel_sched.rules.few_nodes import FewNodes
from accel_sched.rules.function_available import FunctionAvailable
from accel_sched.rules.known_fit import KnownFit
from accel_sched.rules.loss import Loss
from accel_sched.rules.near_companions import NearCompanions
from accel_sched.rules.one_function_per_region import OneFunctionPerRegion
from accel_sched.rules.one_rack import OneRack
from accel_sched.rules.packing import Packing
from accel_sched.rules.scarcity import Scarcity
from accel_sched.rules.separate_cards import SeparateCards
from accel_sched.rules.smallest_memory import SmallestMemory
from accel_sched.rules.soft_policy import SoftPolicy
from accel_sched.rules.spread_companions import SpreadCompanions
from accel_sched.rules.together import Together
from accel_sched.rules.warmth import Warmth
from accel_sched.rules.whole_racks import WholeRacks

ORDER: tuple[Rule, ...] = (
    # Hosts and regions in doubt go last.
    Buildable(),
    OneFunctionPerRegion(),
    Doubt(),
    # The server group comes before what suits one server.
    SoftPolicy(),
    AffinityRoom(),
    # The server gets what it asks for, at the least cost to others.
    Warmth(),
    FunctionAvailable(),
    CurrentImage(),
    EnoughMemory(),
    Together(),
    KnownFit(),
    SmallestMemory(),
    Loss(),
    # It is near the other servers of its job.
    OneRack(),
    # Its devices work well together.
    SeparateCards(),
    Closeness(),
    FewNodes(),
    NearCompanions(),
    # It leaves the most for later servers.
    Packing(),
    WholeRacks(),
    Scarcity(),
    SpreadCompanions(),
    # This only refuses or remarks, and is the same on every host.
    Enforceable(),
)
