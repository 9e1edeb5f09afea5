from django import forms

from console.kit.config.system_preference import Preference

CONFIGURATION = Preference(
    "PlanningConfiguration",
    "Planning",
    forms.CharField(max_length=100),
    default="",
    help="The load splitter configuration for sequences whose request names none. Without it, "
    "they use the default configuration.",
)
