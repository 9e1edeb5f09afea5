"""Order search, as the screen, the command and the API ask for it."""

from datetime import date, datetime, time, timedelta
from typing import Any

from django import forms
from django.core.validators import MaxValueValidator, MinValueValidator
from django.utils.timezone import get_default_timezone

from console.kit.files.text import tidy
from console.kit.refusal import Refusal
from splitter.history.index import choice
from splitter.history.index.base import MAX_RESULTS, Hits, Query
from splitter.history.models import Heading

MAX_TEXT = 500


class AnyText(forms.CharField):
    def to_python(self, value: Any) -> str:
        text = tidy(str(value or "")).encode(errors="replace").decode()
        return text.strip()[:MAX_TEXT]


def _day(label: str, help_text: str) -> forms.DateField:
    return forms.DateField(
        label=label,
        required=False,
        input_formats=["%Y-%m-%d"],
        error_messages={"invalid": "Write a day as yyyy-mm-dd."},
        validators=[MinValueValidator(date(1900, 1, 1)), MaxValueValidator(date(2999, 12, 31))],
        widget=forms.DateInput({"type": "date"}),
        help_text=help_text,
    )


class SearchForm(forms.Form):
    text = AnyText(
        required=False,
        help_text="Words that must all occur, or an id. The last may be cut short. Default: any.",
    )
    id = AnyText(required=False, help_text="The whole id of an order. Default: any.")
    enterprise = AnyText(required=False, help_text="Its code. Default: all enterprises.")
    since = _day("From", "The first order date. Default: the earliest.")
    until = _day("To", "The last order date. Default: the latest.")
    oldest_first = forms.BooleanField(required=False, help_text="Default: newest first.")

    def clean(self) -> None:
        since, until = self.cleaned_data.get("since"), self.cleaned_data.get("until")
        if since and until and until < since:
            self.add_error("until", f"It is before the first date, {since}.")

    def search(self, start: int, size: int) -> Hits:
        if start + size > MAX_RESULTS:
            raise Refusal(f"Only the first {MAX_RESULTS:,} results can be listed.", "offset")
        values = dict(self.cleaned_data)
        since, until = values.pop("since"), values.pop("until")
        query = Query(
            since=since and _start_of(since),
            before=until and _start_of(until + timedelta(days=1)),
            **values,
        )
        with choice.reading() as index:
            return index.search(query, start, size)


def _start_of(day: date) -> datetime:
    return datetime.combine(day, time(), get_default_timezone())


def summarise(hits: Hits) -> dict[str, Any]:
    headings = Heading.names()
    results = [
        {
            "id": order.key,
            "enterprise": order.enterprise,
            "order_date": order.order_date,
            "colony": order.colony,
            "state": order.state,
            "index": order.index_name,
            "document": order.contents(headings),
        }
        for order in hits.orders
    ]
    return {"count": hits.count, "results": results}


def excerpt(document: dict[str, str], length: int = 120) -> str:
    text = " ".join("; ".join(f"{name}: {value}" for name, value in document.items()).split())
    return text if len(text) <= length else f"{text[: length - 1]}…"
