"""What a server holds, as rows."""

from collections.abc import Iterator, Mapping, Sequence

from accel_sched.model.text import printable
from accel_sched.model.vocabulary import Vocabulary, is_memory
from accel_sched.tools.allocation.holdings import Holding

COLUMNS = ("Server", "Host", "Card", "Region", "Resources", "Function", "Function Name")


def rows(
    server: str, holdings: Sequence[Holding], vocabulary: Vocabulary, names: Mapping[str, str]
) -> Iterator[tuple[str, ...]]:
    """One for each provider of accelerators or their memory; without any, one for the host."""
    shown = [holding for holding in holdings if holding.is_hardware(vocabulary)]
    for holding in shown or [min(holdings, key=lambda holding: holding.is_shared)]:
        card, region = holding.card_and_region(vocabulary)
        loaded = vocabulary.functions_in(holding.function_traits(vocabulary))
        functions = sorted({function.id for function in loaded})
        resources = [
            f"{name}={amount}"
            for name, amount in sorted(holding.amounts.items())
            if vocabulary.is_accelerator(name) or is_memory(name)
        ]
        cells = (
            server,
            holding.lineage[0].name,
            card.name if card else "",
            region.name if region else "",
            ", ".join(resources),
            ", ".join(functions),
            ", ".join(names[function] for function in functions if function in names),
        )
        yield tuple(map(printable, cells))
