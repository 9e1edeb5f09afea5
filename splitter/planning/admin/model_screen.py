from copy import copy
from typing import Any

from django import forms
from django.db import models
from django.http import HttpRequest
from unfold.forms import PaginationInlineFormSet

from console.kit.ui.screens import Screen
from splitter.planning import dependants


class TriesSaving(forms.BaseModelForm[Any]):
    """Saves on trial, to learn whether the edit would break what depends on it."""

    def _post_clean(self) -> None:
        super()._post_clean()  # type: ignore[misc]
        if self.errors or not self.instance.pk:
            return
        if objection := dependants.objection_to(self._save_on_trial):
            self.add_error(None, objection)

    def _save_on_trial(self) -> None:
        # Not the model's own `save`: a cube's would rewrite its table of facts.
        models.Model.save(self.instance)
        self._save_m2m()  # type: ignore[attr-defined]


class TriesSavingSteps(PaginationInlineFormSet):
    """The same for a sequence's steps, which are saved after its own form."""

    def clean(self) -> None:
        super().clean()
        if any(self.errors) or not self.instance.pk:
            return
        if objection := dependants.objection_to(self._save_on_trial):
            raise forms.ValidationError(objection)

    def _save_on_trial(self) -> None:
        kept = [form.instance for form in self.initial_forms if form not in self.deleted_forms]
        added = [
            form.instance
            for form in self.extra_forms
            if form.has_changed() and form not in self.deleted_forms
        ]
        self.instance.steps.all().delete()
        # Copies, because the forms' own steps are still to be saved.
        self.model.objects.bulk_create(map(copy, kept + added))


class ModelScreen(Screen):
    """For a part of the planning model that others depend on."""

    def get_form(self, request: HttpRequest, *args: Any, **kwargs: Any) -> Any:
        checked = type(self.form.__name__, (TriesSaving, self.form), {})
        return super().get_form(request, *args, **{"form": checked, **kwargs})


class NamedByJobsScreen(ModelScreen):
    """For what jobs refer to by its name, so that no foreign key protects it."""

    def get_deleted_objects(self, rows: Any, request: HttpRequest) -> Any:
        deleted, counts, lacking, protected = super().get_deleted_objects(rows, request)
        chosen = self.model._default_manager.filter(pk__in=[each.pk for each in rows])
        if not protected and (objection := dependants.objection_to(chosen.delete)):
            protected = [objection]
        return deleted, counts, lacking, protected
