from django import forms

from splitter.engine.request import PRIORITIES, RANGES


def bounded(name: str, help_text: str) -> forms.IntegerField:
    least, most = RANGES[name]
    return forms.IntegerField(required=False, min_value=least, max_value=most, help_text=help_text)


class PaceForm(forms.Form):
    priority = forms.ChoiceField(
        choices=[(name, name.capitalize()) for name in PRIORITIES],
        initial="normal",
        help_text="Others give up their slots to a run of higher priority. Default: normal.",
    )
    rate_limit = bounded("rate_limit", "Rows a second, over all servers. Default: no limit.")
