"""The JSON that the API takes and gives."""

from datetime import datetime

from ninja import Field, Schema

from console.kit.endpoints import Input
from splitter.engine.request import PriorityName


class PaceIn(Input):
    priority: PriorityName | None = None
    rate_limit: int | None = Field(None, ge=0, le=10**9, description="Rows a second. 0 lifts it.")
    failure_limit: int | None = Field(
        None, ge=1, le=10**9, description="Failed rows at which the run stops."
    )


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
