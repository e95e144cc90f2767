"""The rules, in their order. An earlier rule always beats a later one.

Any rule may refuse an option, and nothing outweighs a refusal. Nova's own weighers come after the
last rule, and then chance.
"""

from accel_sched.rules.affinity_room import AffinityRoom
from accel_sched.rules.base import Rule
from accel_sched.rules.closeness import Closeness
from accel_sched.rules.current_image import CurrentImage
from accel_sched.rules.doubt import Doubt
from accel_sched.rules.enough_memory import EnoughMemory
from accel_sched.rules.function_available import FunctionAvailable
from accel_sched.rules.known_fit import KnownFit
from accel_sched.rules.loss import Loss
from accel_sched.rules.near_companions import NearCompanions
from accel_sched.rules.one_function_per_region import OneFunctionPerRegion
from accel_sched.rules.packing import Packing
from accel_sched.rules.scarcity import Scarcity
from accel_sched.rules.separate_cards import SeparateCards
from accel_sched.rules.smallest_memory import SmallestMemory
from accel_sched.rules.soft_policy import SoftPolicy
from accel_sched.rules.spread_companions import SpreadCompanions
from accel_sched.rules.together import Together
from accel_sched.rules.warmth import Warmth

ORDER: tuple[Rule, ...] = (
    # Regions in doubt go last.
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
    # Its devices work well together.
    SeparateCards(),
    Closeness(),
    NearCompanions(),
    # It leaves the most for later servers.
    Packing(),
    Scarcity(),
    SpreadCompanions(),
)
