"""How the size of a trial is written: as a number of keys, or as a share of them."""

import re
from decimal import Decimal
from math import ceil

from console.kit.refusal import Refusal, quote

SIZE = re.compile(r"(?P<keys>[0-9]{1,15})|(?P<percent>[0-9]{1,2}(\.[0-9]{1,6})?) ?%")


def keys_of(size: str, total: int) -> int:
    """Rounds a share up, so that a trial does at least one key."""
    match = SIZE.fullmatch(size)
    if not (match and Decimal(match["keys"] or match["percent"])):
        raise Refusal(
            f"{quote(size)} is neither a number of keys, such as 100, nor a share such as 1%.",
            "pause_after",
        )
    return int(match["keys"]) if match["keys"] else ceil(total * Decimal(match["percent"]) / 100)
