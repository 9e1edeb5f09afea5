"""How opening hours are written. Each parser raises ValueError."""

import re

from console.kit.refusal import quote

DAYS = ["mon", "tue", "wed", "thu", "fri", "sat", "sun"]
DAY_NAMES = ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"]
MINUTES_A_DAY = 24 * 60
AFTER_NOON = [str(hour) for hour in range(1, 12)]

_CLOCK = r"([01]?[0-9]|2[0-3]|24(?!:(?!00)))(?::([0-5][0-9]))?"
_SPAN = re.compile(rf"{_CLOCK} ?[-–] ?{_CLOCK}")


def parse_days(text: str) -> list[str]:
    """Reads one day, or a range such as mon-fri."""
    ends = [each.strip() for each in re.split("[-–]", text.lower(), maxsplit=1)]
    if not all(each in DAYS + DAY_NAMES for each in ends):
        raise ValueError(f"{quote(text)} is not a day. Use {', '.join(DAYS)}, or such as mon-fri.")
    first, last = DAYS.index(ends[0][:3]), DAYS.index(ends[-1][:3])
    return [DAYS[(first + step) % 7] for step in range((last - first) % 7 + 1)]


def parse_span(text: str) -> tuple[int, int]:
    """Minutes from the day's start. A span that ends before it begins runs into the next day.

    But 9-5 is an office day, as people mean it.
    """
    if not (match := _SPAN.fullmatch(text.strip())) or match[1] == "24":
        raise ValueError(f"{quote(text)} is not a span of hours. Write it like 09:00-17:00.")
    opens, closes = (int(match[n]) * 60 + int(match[n + 1] or 0) for n in (1, 3))
    # An hour such as 05:00 or 11:00 is of the 24-hour clock. A 5 or an 11 may be after noon.
    if match[3] in AFTER_NOON and (len(match[3]) == 1 or not match[4]):
        if closes < opens < 13 * 60:
            closes += 12 * 60
        elif opens < closes and match[1] in AFTER_NOON[:5]:
            raise ValueError(
                f"{quote(text)} could be at night or in the afternoon. Write "
                f"{_describe(opens, closes)} or {_describe(opens + 12 * 60, closes + 12 * 60)}."
            )
    if opens == closes:
        raise ValueError(f"{quote(text)} has no length. A whole day is 00:00-24:00.")
    return opens, closes + MINUTES_A_DAY if closes < opens else closes


def tidy_span(text: str) -> str:
    opens, closes = parse_span(text)
    if closes > MINUTES_A_DAY:
        closes -= MINUTES_A_DAY
    return _describe(opens, closes)


def _describe(opens: int, closes: int) -> str:
    return "-".join("{:02}:{:02}".format(*divmod(each, 60)) for each in (opens, closes))
