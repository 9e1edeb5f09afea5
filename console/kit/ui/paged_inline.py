"""An inline for more rows than one page of a form can hold."""

from typing import Any

from django.db.models import QuerySet
from unfold.forms import PaginationInlineFormSet

from console.kit.ui.screens import Inline


class PagedFormSet(PaginationInlineFormSet):
    def get_queryset(self) -> QuerySet[Any]:
        """Takes the rows that were posted. By now, others may stand on that page."""
        if self.is_bound and not hasattr(self, "_posted"):
            shown = range(min(self.initial_form_count(), self.total_form_count()))
            ids = [self.data.get(f"{self.add_prefix(place)}-id", "") for place in shown]
            self._posted = self.queryset.filter(pk__in=[id for id in ids if id.isdecimal()])
        return self._posted if self.is_bound else super().get_queryset()

    def clean(self) -> None:
        """Django looks for repeats only among the rows that were posted."""
        super().clean()
        elsewhere = self.queryset.exclude(pk__in=self.get_queryset())
        for form in self.forms:
            if form.has_changed() and not form.errors and form not in self.deleted_forms:
                self._refuse_a_repeat(form, elsewhere)

    def _refuse_a_repeat(self, form: Any, elsewhere: QuerySet[Any]) -> None:
        for constraint in self.model._meta.total_unique_constraints:
            names = [name for name in constraint.fields if name != self.fk.name]
            if elsewhere.filter(**{name: getattr(form.instance, name) for name in names}).exists():
                form.add_error(names[0], constraint.get_violation_error_message())


class PagedInline(Inline):
    formset = PagedFormSet
    per_page = 25
