from splitter.assignment.models.assignments import Assignment, Change, Load, Outcome, Tally
from splitter.assignment.models.people import DefaultOwner, FormerPerson, Person
from splitter.assignment.models.rules import Candidate, Criterion, Rule

__all__ = [
    "Assignment",
    "Candidate",
    "Change",
    "Criterion",
    "DefaultOwner",
    "FormerPerson",
    "Load",
    "Outcome",
    "Person",
    "Rule",
    "Tally",
]
