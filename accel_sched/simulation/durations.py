"""Lengths of time, in a unit that suits them."""


def in_words(seconds: float) -> str:
    size, unit = unit_for(seconds)
    return f"{seconds / size:,.1f}".removesuffix(".0") + f" {unit}"


def unit_for(seconds: float) -> tuple[int, str]:
    """The seconds in, and the name of, the largest unit that this time has two of."""
    larger = (86400, "days"), (3600, "hours"), (60, "minutes")
    return next((unit for unit in larger if abs(seconds) >= 2 * unit[0]), (1, "seconds"))
