"""The JSON that the API takes and gives."""

from datetime import datetime
from typing import Annotated, Any

import pydantic
from ninja import Field, Schema
from ninja.errors import ValidationError
from pydantic import ValidatorFunctionWrapHandler, WrapValidator

from console.kit.endpoints import Input
from splitter.engine.models import Chain, Job
from splitter.engine.request import RANGES, PriorityName, Request, refusal_for
from splitter.engine.routines import schedules


def _with_our_words(value: object, validate: ValidatorFunctionWrapHandler) -> object:
    """Words what is wrong with a request as a job's form and a command do."""
    try:
        return validate(value)
    except pydantic.ValidationError as invalid:
        errors = [
            {"loc": ("body", "request", *each["loc"]), "msg": str(refusal_for(each))}
            for each in invalid.errors()
        ]
        raise ValidationError(errors) from None


RequestIn = Annotated[Request, WrapValidator(_with_our_words)]


class PaceIn(Input):
    priority: PriorityName | None = None
    rate_limit: int | None = Field(
        None, ge=0, le=RANGES["rate_limit"][1], description="Rows a second. 0 lifts it."
    )
    failure_limit: int | None = Field(
        None, ge=1, le=RANGES["failure_limit"][1], description="Failed rows at which the run stops."
    )


class InputsIn(Input):
    inputs: dict[str, Any] = Field(default={}, description="A value for each of the job's inputs.")


class ServerOut(Schema):
    name: str
    state: str
    slots: int
    busy: int


class RoutineOut(Schema):
    name: str
    schedule: str
    time_zone: str
    schedule_paused: bool
    schedule_error: str
    next_at: datetime | None

    @staticmethod
    def resolve_schedule_error(routine: Job | Chain) -> str:
        return schedules.problem_of(routine)


class JobOut(RoutineOut):
    inputs: dict[str, str]


class ProcessOut(Schema):
    name: str
    state: str
    run: int | None
    error: str


class ChainRunOut(Schema):
    id: int
    chain: str
    state: str
    seconds: float
    processes: list[ProcessOut]
