from django.urls import path

from splitter.assignment.views import records, rules, runs

urlpatterns = [
    path("runs/<int:pk>/changes/", runs.report, name="assignment_report"),
    path("runs/<int:pk>/undo/", runs.revert, name="revert_assignment"),
    path("records/<int:pk>/assign/", records.assign_by_hand, name="assign_by_hand"),
    path("rules/matches/", rules.matches, name="rule_matches"),
    path("rules/values/", rules.values, name="rule_values"),
]
