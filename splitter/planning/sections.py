from django.forms import modelform_factory

from console.kit.config.section import Section, Sublist, guards
from splitter.planning import dependants, forms
from splitter.planning.models import Sequence

Section("characteristics", forms.CharacteristicForm, order=70)
Section("cubes", forms.CubeForm, order=71)
Section("multiproviders", forms.MultiproviderForm, order=72)
Section("aggregation_levels", forms.LevelForm, order=73)
Section("planning_functions", forms.FunctionForm, order=74)
Section(
    "planning_sequences",
    modelform_factory(Sequence, fields=["name"]),
    order=75,
    lists={"steps": Sublist(forms.StepForm, "sequence")},
)
Section("variants", forms.VariantForm, order=76)

# Around the whole file, so that it can change two things together that depend on each other.
guards.append(dependants.kept_whole)
