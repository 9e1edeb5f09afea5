import codecs
import re
from dataclasses import asdict, dataclass, field, fields
from typing import Any
from zoneinfo import ZoneInfo, available_timezones

from django.conf import settings

from console.kit.files.cells import Type
from console.kit.files.table import Layout
from console.kit.refusal import Refusal, quote, unknown

DECIMALS = {"point": ".", "comma": ","}
DATE_ORDERS = ["dmy", "mdy"]
# Python's other codecs are for escapes, domain names and compression.
CHARACTER_SET = re.compile(r"ascii|big5|cp\d|euc|gb|iso|koi|mac|shift|tis|utf-(8|16|32)")


@dataclass(frozen=True)
class Reading:
    """How to read one file. The command's options and the upload's form fill the same names."""

    map: dict[str, str] = field(default_factory=dict)
    set: dict[str, str] = field(default_factory=dict)
    type: dict[str, str] = field(default_factory=dict)
    leave_out: list[str] = field(default_factory=list)
    time_zone: str = ""
    date_order: str = ""
    decimal: str = ""
    encoding: str = ""
    sheet: str = ""
    header_line: int = 0
    no_header: bool = False
    skip_bad_rows: bool = False
    own: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for name in self.type.values():
            if name not in list(Type):
                raise unknown("type", name, Type, "type")
        if self.time_zone and self.time_zone not in available_timezones():
            raise unknown("time zone", self.time_zone, available_timezones(), "time_zone")
        if self.encoding and not _is_encoding(self.encoding):
            examples = "utf-8, windows-1250, shift_jis or mac-roman"
            raise Refusal(f"Unknown encoding {quote(self.encoding)}. Try {examples}.", "encoding")

    @property
    def zone(self) -> ZoneInfo:
        return ZoneInfo(self.time_zone or settings.TIME_ZONE)

    def spelling(self, kind: Type) -> str:
        """Gives the spelling that the user has named for numbers or for dates, if any."""
        return DECIMALS.get(self.decimal, "") if kind == Type.NUMBER else self.date_order

    def layout(self, last_line: int = 0) -> Layout:
        return Layout(self.sheet, self.header_line, self.no_header, self.encoding, last_line)


def _is_encoding(name: str) -> bool:
    try:
        return bool(CHARACTER_SET.match(codecs.lookup(name).name))
    except (LookupError, ValueError):
        return False


class Options(Reading):
    """Any other name is an option of the kind's own, and goes into `own`."""

    def __init__(self, **given: Any) -> None:
        own = {name: given.pop(name) for name in given.keys() - {f.name for f in fields(self)}}
        super().__init__(own={**given.pop("own", {}), **own}, **given)

    def dump(self) -> dict[str, Any]:
        """Gives the options that were chosen, as the API takes them."""
        values = asdict(self)
        own = values.pop("own")
        return {name: value for name, value in (values | own).items() if value}
