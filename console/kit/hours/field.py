import re
from typing import Any

from django import forms

from console.kit.forms import PairsField
from console.kit.hours.notation import DAYS, parse_days, tidy_span


class HoursField(PairsField):
    def prepare_value(self, value: Any) -> Any:
        if isinstance(value, dict):
            return "\n".join(f"{day}: {', '.join(value[day])}" for day in DAYS if day in value)
        return value

    def to_python(self, value: Any) -> dict[str, Any]:
        week: dict[str, set[str]] = {day: set() for day in DAYS}
        # Line by line, because a day may stand on several.
        parts = value.splitlines() if isinstance(value, str) else [value]
        try:
            for part in parts:
                for days, text in super().to_python(part).items():
                    spans = {tidy_span(each) for each in re.split("[,;]", text) if each.strip()}
                    for day in parse_days(days):
                        week[day] |= spans
        except ValueError as error:
            raise forms.ValidationError(str(error)) from error
        except forms.ValidationError as error:
            message = 'Give each day its hours: “mon: 09:00-17:00”, or { mon = ["09:00-17:00"] }.'
            raise forms.ValidationError(message) from error
        return {day: sorted(spans) for day, spans in week.items() if spans}
