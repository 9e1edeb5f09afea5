import re
import unicodedata
from pathlib import Path

from console.kit.refusal import Refusal

MEGABYTE = 2**20
UNICODE = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"]
WINDOWS = ["cp1250", "cp1251", "cp1252", "cp1253", "cp1254", "cp932", "gb18030", "cp949"]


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


def encoding_of(data: bytes) -> str:
    import chardet

    found = chardet.detect(
        data, include_encodings=UNICODE + WINDOWS, max_bytes=len(data) or 1, no_match_encoding=None
    )
    if not found["encoding"]:
        raise Refusal("The file is not text in Unicode or a Windows encoding.", "file")
    return found["encoding"]


def decode(data: bytes) -> str:
    return tidy(data.decode(encoding_of(data)))


def tidy(text: str) -> str:
    """Normalises a text.

    macOS stores accents apart, web pages bring no-break spaces, and PostgreSQL refuses NUL.
    """
    return unicodedata.normalize("NFC", text.replace("\0", "").replace("\xa0", " "))


def fold(name: str) -> str:
    """Gives the form in which names are compared: “Max Load” is `max_load`."""
    return re.sub(r"[\s_-]+", "", tidy(name).casefold())
