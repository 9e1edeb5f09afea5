"""The JSON that the API takes and gives."""

from datetime import datetime
from typing import Any, Literal

from ninja import Field, Schema

from console.kit.endpoints import Input

Priority = Literal["urgent", "high", "normal", "low"]


class TargetIn(Input):
    name: str
    where: str = ""
    parameters: dict[str, Any] = {}


class RequestIn(Input):
    component: str = Field(examples=["assignment"])
    configuration: str = ""
    parameters: dict[str, Any] = {}
    object_types: list[TargetIn] = []
    mode: Literal["", "write", "read"] = ""
    request_id: str = ""
    priority: Priority = "normal"
    chunk_size: int | None = None
    rate_limit: int | None = None
    failure_limit: int | None = None
    take_over: int | None = None


class PaceIn(Input):
    priority: Priority | None = None
    rate_limit: int | None = Field(None, ge=0, le=10**9, description="Rows a second. 0 lifts it.")
    failure_limit: int | None = Field(
        None, ge=1, le=10**9, description="Failed rows at which the run stops."
    )


class TaskOut(Schema):
    step: int
    server: str
    planned: int
    done: int
    state: str


class RunOut(Schema):
    id: int
    title: str
    component: str
    state: str
    total: int
    done: int
    failed: int
    seconds: float
    notes: list[str]
    counters: dict[str, int]
    tasks: list[TaskOut]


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
