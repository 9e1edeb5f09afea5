import re
import unicodedata
from math import inf
from pathlib import Path

from charset_normalizer import from_bytes

from console.kit.refusal import Refusal

MEGABYTE = 2**20
ENCODINGS = ["utf_8", "utf_16", "cp1252"]


def read_file(path: Path, limit: int) -> bytes:
    try:
        require_size(path.stat().st_size, limit)
        with path.open("rb") as file:
            data = file.read(limit + 1)  # A pipe has no size to ask for.
    except OSError as error:
        raise Refusal(f"{path} cannot be read: {error.strerror}.") from error
    require_size(len(data), limit)
    return data


def require_size(size: int, limit: int) -> None:
    if size > limit:
        raise Refusal(f"The file is larger than the limit of {limit // MEGABYTE} MB.", "file")


def decode(data: bytes) -> str:
    # The first that fits, not the likeliest: text is hardly ever valid UTF-8 by accident.
    fitting = from_bytes(data, cp_isolation=ENCODINGS, threshold=inf, preemptive_behaviour=False)
    match = min(fitting, key=lambda each: ENCODINGS.index(each.encoding), default=None)
    if match is None:
        raise Refusal("The file is not text in UTF-8, UTF-16 or Windows-1252.", "file")
    return tidy(str(match).removeprefix("\ufeff"))


def tidy(text: str) -> str:
    """Normalises a text.

    macOS stores accents apart, web pages bring no-break spaces, and PostgreSQL refuses NUL.
    """
    return unicodedata.normalize("NFC", text.replace("\0", "").replace("\xa0", " "))


def fold(name: str) -> str:
    """Gives the form in which names are compared: “Max Load” is `max_load`."""
    return re.sub(r"[\s_-]+", "", tidy(name).casefold())
