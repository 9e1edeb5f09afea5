from typing import Any

from django import forms
from django.db import models, transaction
from django.http import HttpRequest

from console.kit.refusal import Refusal
from console.kit.ui.screens import Screen
from splitter.planning import dependants


class TriesSaving(forms.BaseModelForm[Any]):
    """Saves on trial, to learn whether the edit would break what depends on it."""

    def _post_clean(self) -> None:
        super()._post_clean()  # type: ignore[misc]
        if self.errors or not self.instance.pk:
            return
        try:
            with transaction.atomic():
                with dependants.kept_whole():
                    # Not the model's own `save`: a cube's would rewrite its table of facts.
                    models.Model.save(self.instance)
                    self._save_m2m()  # type: ignore[attr-defined]
                transaction.set_rollback(True)
        except Refusal as refusal:
            self.add_error(None, str(refusal))


class ModelScreen(Screen):
    """For a part of the planning model that others depend on."""

    def get_form(self, request: HttpRequest, *args: Any, **kwargs: Any) -> Any:
        checked = type(self.form.__name__, (TriesSaving, self.form), {})
        return super().get_form(request, *args, **{"form": checked, **kwargs})
