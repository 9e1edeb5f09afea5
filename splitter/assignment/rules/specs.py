"""Rules and people as a run keeps them, so that later edits do not reach it."""

from dataclasses import dataclass


@dataclass(frozen=True)
class CriterionSpec:
    key: str
    """The record's field, if it tests one."""
    text: str
    skill: str
    any_of: list[str]
    none_of: list[str]
    min: str
    max: str
    pattern: str
    required: bool
    score: int
    type: str = ""
    """Of the field. It is unknown before the first import."""


@dataclass(frozen=True)
class RuleSpec:
    id: int
    name: str
    score: int
    minimum_score: int
    exclusive: bool
    assignee_filter: str
    everyone: bool
    workload_weight: float
    criteria: list[CriterionSpec]
    candidates: list[tuple[int, int]]
    """Each is a person and a score."""


@dataclass(frozen=True)
class PersonSpec:
    id: int
    key: str
    max_load: int | None
    skills: dict[str, str]
    active: bool = True
    away: bool = False
    """On the day when the run was requested."""
