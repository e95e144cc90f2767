"""What a server holds, as rows."""

from collections.abc import Iterator, Sequence

from accel_sched.fleet.vocabulary import Vocabulary
from accel_sched.request.bitstreams import Library
from accel_sched.text import printable
from accel_sched.tools import census
from accel_sched.tools.allocation.holdings import Holding

COLUMNS = (
    "Server",
    "Host",
    "Card",
    "Region",
    "Resources",
    "Function",
    "Function Name",
    "State",
    "Image",
)


def rows(
    server: str,
    holdings: Sequence[Holding],
    vocabulary: Vocabulary,
    library: Library,
    reads_marks: bool,
) -> Iterator[tuple[str, ...]]:
    """One for each provider of accelerators or their memory; without any, one for the host."""
    shown = [holding for holding in holdings if holding.hardware(vocabulary)]
    for holding in shown or [min(holdings, key=lambda holding: holding.is_shared)]:
        card, provider = holding.card_and_region(vocabulary)
        region = holding.region(vocabulary, library.function_of if reads_marks else None)
        functions = census.function_ids(region) if region else []
        cells = (
            server,
            holding.lineage[0].name,
            card.name if card else "",
            provider.name if provider else "",
            ", ".join(f"{name}={amount}" for name, amount in holding.hardware(vocabulary).items()),
            ", ".join(functions),
            ", ".join(library.names[one] for one in functions if one in library.names),
            census.state_in_service(region) if region else "",
            ", ".join(sorted(region.images)) if region else "",
        )
        yield tuple(map(printable, cells))
