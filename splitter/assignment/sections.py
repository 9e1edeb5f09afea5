from django.forms import modelform_factory

from console.kit.config.section import Section, Sublist
from splitter.assignment.forms import CriterionForm, ObjectTypeForm, PersonForm
from splitter.assignment.models import Candidate, Rule
from splitter.records.models import Attribute

Section("people", PersonForm, order=20, key="key", key_in_file="id")
Section(
    "object_types",
    ObjectTypeForm,
    order=30,
    lists={
        "attributes": Sublist(
            modelform_factory(Attribute, fields=["name", "type"]), "object_type", key="name"
        )
    },
)
Section(
    "assignment_rules",
    modelform_factory(Rule, exclude=["id"]),
    order=40,
    lists={
        "criteria": Sublist(CriterionForm, "rule"),
        "candidates": Sublist(modelform_factory(Candidate, fields=["person", "score"]), "rule"),
    },
)
