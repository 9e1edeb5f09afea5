from dataclasses import asdict, dataclass, field, fields
from typing import Any
from zoneinfo import ZoneInfo, available_timezones

from django.conf import settings

from console.kit.files.survey import Spelling, Type
from console.kit.refusal import unknown

DECIMALS = {"point": ".", "comma": ","}
DATE_ORDERS = ["dmy", "mdy"]


@dataclass(frozen=True)
class Reading:
    """How to read one file. The command's options and the upload's form fill the same names."""

    map: dict[str, str] = field(default_factory=dict)
    set: dict[str, str] = field(default_factory=dict)
    type: dict[str, str] = field(default_factory=dict)
    time_zone: str = ""
    date_order: str = ""
    decimal: str = ""
    sheet: str = ""
    header_line: int = 0
    skip_bad_rows: bool = False
    own: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for name in self.type.values():
            if name not in list(Type):
                raise unknown("type", name, Type, "type")
        if self.time_zone and self.time_zone not in available_timezones():
            raise unknown("time zone", self.time_zone, available_timezones(), "time_zone")

    @property
    def spelling(self) -> Spelling:
        zone = ZoneInfo(self.time_zone or settings.TIME_ZONE)
        return Spelling(DECIMALS.get(self.decimal, ""), self.date_order, zone)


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
