"""Amounts of device memory."""

import decimal
import math
import re

from accel_sched.errors import BadInput

_AMOUNT = re.compile(r"([0-9]{1,12}(?:\.[0-9]{1,6})?)\s*([MGT])(?:B|I|IB)")
# Memory chips come in powers of two, so a data sheet's GB is a GiB.
_MIB_PER_UNIT = {"M": 1, "G": 1024, "T": 1024 * 1024}


def parse_mebibytes(text: str) -> int:
    found = _AMOUNT.fullmatch(text.strip().upper())
    if not found:
        raise BadInput(f"{text!r} is not a number with a unit (MB, GB, TB, Mi, GiB...)")
    mebibytes = math.ceil(decimal.Decimal(found[1]) * _MIB_PER_UNIT[found[2]])
    if not mebibytes:
        raise BadInput(f"{text!r} is no memory at all")
    return mebibytes
