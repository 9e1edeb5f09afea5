import pytest
from django import forms

from console.kit.refusal import Refusal
from splitter.engine.component import Component, Settings
from splitter.engine.request import Request


@pytest.mark.parametrize("name", ["title", "needs", "identity", "of"])
def test_a_field_cannot_take_the_name_of_a_method_of_the_settings(name):
    with pytest.raises(TypeError, match=f"cannot have a field {name}"):
        type("Wrong", (Settings,), {"__annotations__": {name: str}, "__module__": __name__})


def test_a_value_that_the_form_takes_and_the_settings_do_not_is_refused():
    class Parameters(forms.Form):
        days = forms.IntegerField(required=False)

    class Days(Settings):
        days: int

    class Remind(Component[Days]):
        form, settings_type = Parameters, Days

    assert Remind().freeze(Request("remind", parameters={"days": "3"})).days == 3
    with pytest.raises(Refusal, match="days: Input should be a valid integer"):
        Remind().freeze(Request("remind"))
