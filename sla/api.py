from datetime import datetime
from typing import Annotated, Any, Literal

from django.db.models import Q
from django.http import HttpRequest
from django.shortcuts import get_object_or_404
from ninja import Field, Query, Router, Schema, Status
from pydantic import StrictInt

from console.kit.endpoints import Bearer, Input, Moment
from console.kit.files.text import tidy
from console.kit.forms import bind
from sla import changes
from sla.forms import AssignmentForm, MomentForm, ReassignForm
from sla.models import Assignment
from sla.models.assignment import AT_RISK, FAILING, OPEN, OVERDUE

router = Router(tags=["Service levels"])

VIEW = Bearer("sla.view_assignment")
CHANGE = Bearer("sla.change_assignment")
ASSIGNMENTS = Assignment.objects.select_related("service_level")
SELECTIONS = {"all": Q(), "open": OPEN, "at_risk": AT_RISK, "overdue": OVERDUE, "failing": FAILING}


class SlaAssignmentIn(Input):
    id: str | StrictInt
    service_level: str
    start: Moment | None = Field(None, description="Default: now.")
    assignee: str = ""
    deadline: Moment | None = Field(None, description="Overrides the service level's.")
    resolved: Moment | None = None


class SlaMomentIn(Input):
    at: Moment | None = Field(None, description="When it happened. Default: now.")


class SlaAssigneeIn(Input):
    assignee: str


class SlaEventOut(Schema):
    type: str
    number: int
    due: datetime
    fired: datetime
    acted: bool


class SlaAssignmentOut(Schema):
    id: str = Field(alias="key")
    service_level: str = Field(alias="service_level.name")
    start: datetime
    assignee: str
    goal: datetime | None
    deadline: datetime | None
    paused: datetime | None
    resolved: datetime | None
    urgency: int
    outcome: str
    state: str
    error: str


class SlaAssignmentDetails(SlaAssignmentOut):
    events: list[SlaEventOut]

    @staticmethod
    def resolve_events(assignment: Assignment) -> Any:
        return assignment.events.order_by("pk")


@router.post(
    "sla-assignments", auth=Bearer("sla.add_assignment"), response={201: SlaAssignmentDetails}
)
def add_sla_assignment(request: HttpRequest, body: SlaAssignmentIn) -> Any:
    """An id that exists is refused, so a repeated request adds nothing."""
    values = bind(AssignmentForm, _as_text(body)).cleaned_data
    return Status(201, changes.create(str(request.user), **values))


@router.get("sla-assignments", auth=VIEW, response=list[SlaAssignmentOut])
def list_sla_assignments(
    request: HttpRequest,
    show: Literal["open", "at_risk", "overdue", "failing", "all"] = "open",
    limit: Annotated[int, Query(ge=1, le=1000)] = 100,
) -> Any:
    """The most urgent first. The export sla-assignments gives them all."""
    return ASSIGNMENTS.filter(SELECTIONS[show]).order_by("-urgency", "deadline", "pk")[:limit]


@router.post("sla-assignments/{path:id}/pause", auth=CHANGE, response=SlaAssignmentDetails)
def pause_sla_assignment(request: HttpRequest, id: str, body: SlaMomentIn | None = None) -> Any:
    changes.pause(_find(id).pk, str(request.user), _moment(body))
    return _find(id)


@router.post("sla-assignments/{path:id}/resume", auth=CHANGE, response=SlaAssignmentDetails)
def resume_sla_assignment(request: HttpRequest, id: str, body: SlaMomentIn | None = None) -> Any:
    changes.resume(_find(id).pk, str(request.user), _moment(body))
    return _find(id)


@router.post("sla-assignments/{path:id}/resolve", auth=CHANGE, response=SlaAssignmentDetails)
def resolve_sla_assignment(request: HttpRequest, id: str, body: SlaMomentIn | None = None) -> Any:
    changes.resolve(_find(id).pk, str(request.user), _moment(body))
    return _find(id)


@router.post("sla-assignments/{path:id}/reopen", auth=CHANGE, response=SlaAssignmentDetails)
def reopen_sla_assignment(request: HttpRequest, id: str, body: SlaMomentIn | None = None) -> Any:
    """The clock goes on from where it stopped."""
    changes.reopen(_find(id).pk, str(request.user), _moment(body))
    return _find(id)


@router.post("sla-assignments/{path:id}/reassign", auth=CHANGE, response=SlaAssignmentDetails)
def reassign_sla_assignment(request: HttpRequest, id: str, body: SlaAssigneeIn) -> Any:
    values = bind(ReassignForm, _as_text(body)).cleaned_data
    changes.reassign(_find(id).pk, str(request.user), **values)
    return _find(id)


@router.post("sla-assignments/{path:id}/retry", auth=CHANGE, response=SlaAssignmentDetails)
def retry_sla_assignment(request: HttpRequest, id: str) -> Any:
    changes.retry(_find(id).pk, str(request.user))
    return _find(id)


# Last, because an id may hold slashes and so matches the addresses above too.
@router.get("sla-assignments/{path:id}", auth=VIEW, response=SlaAssignmentDetails)
def show_sla_assignment(request: HttpRequest, id: str) -> Any:
    return _find(id)


def _find(id: str) -> Assignment:
    return get_object_or_404(ASSIGNMENTS, key=tidy(id.replace("\0", "\ufffd")))


def _moment(body: SlaMomentIn | None) -> datetime | None:
    return bind(MomentForm, _as_text(body) if body else {}).cleaned_data["at"]


def _as_text(body: Input) -> dict[str, Any]:
    """Turns a body into text, so that a time without an offset reaches the form as it is, and means
    the console's zone.
    """
    return body.model_dump(mode="json")
