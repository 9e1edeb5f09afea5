from typing import Annotated, Any, Literal

from django.http import HttpRequest
from django.shortcuts import get_object_or_404
from ninja import Body, Query, Router, Status

from console.kit.endpoints import Bearer, Confirm, IdempotencyKey, scoped
from console.kit.refusal import Refusal
from console.kit.ui.pages import user_of
from splitter.engine.api.schemas import (
    ChainRunOut,
    InputsIn,
    JobOut,
    PaceIn,
    RequestIn,
    RoutineOut,
    ServerOut,
)
from splitter.engine.models import Chain, ChainRun, Job, Run, Server
from splitter.engine.routines import chains, schedules
from splitter.engine.runs import control
from splitter.engine.runs.summary import RunSummary, find_run, listed_runs, summarise
from splitter.engine.start import distribute_data, look_at, run_job, undo_run
from splitter.engine.states import RunState

router = Router()

VIEW = Bearer("engine.view_run")
START = Bearer("engine.start_run")
CONTROL = Bearer("engine.control_run")
APPROVE = Bearer("engine.approve_run")
NO_INPUTS = InputsIn()
Last = Annotated[int, Query(ge=1, le=200, description="How many, newest first.")]
Before = Annotated[int, Query(ge=1, lt=2**63, description="Only those with a lower id.")]


@router.post(
    "runs", auth=START, response={201: RunSummary}, tags=["Runs"], summary="Distribute Data"
)
def distribute(
    request: HttpRequest, body: Body[RequestIn], key: IdempotencyKey = "", confirm: Confirm = False
) -> Any:
    run = distribute_data(body, user_of(request), scoped(request, key), confirmed=confirm)
    if run.request != body:
        raise Refusal(
            f"This key started {str(run).lower()}, with another request.", "Idempotency-Key"
        )
    return Status(201, summarise(find_run(run.pk)))


@router.get("runs", auth=VIEW, response=list[RunSummary], tags=["Runs"])
def list_runs(
    request: HttpRequest, state: RunState | None = None, last: Last = 20, before: Before = 2**63 - 1
) -> Any:
    runs = listed_runs().filter(pk__lt=before)
    return [summarise(run) for run in (runs.filter(state=state) if state else runs)[:last]]


@router.get("runs/{int:id}", auth=VIEW, response=RunSummary, tags=["Runs"])
def show_run(request: HttpRequest, id: int) -> Any:
    return summarise(get_object_or_404(Run.objects.with_progress(), pk=id))


@router.patch("runs/{int:id}", auth=CONTROL, response=RunSummary, tags=["Runs"])
def tune_run(request: HttpRequest, id: int, body: PaceIn) -> Any:
    control.tune(get_object_or_404(Run, pk=id).pk, **body.model_dump())
    return summarise(find_run(id))


@router.post("runs/{int:id}/undo", auth=START, response={201: RunSummary}, tags=["Runs"])
def undo(request: HttpRequest, id: int, key: IdempotencyKey = "") -> Any:
    run = undo_run(get_object_or_404(Run, pk=id), user_of(request), scoped(request, key))
    return Status(201, summarise(find_run(run.pk)))


@router.post("runs/{int:id}/approve", auth=APPROVE, response=RunSummary, tags=["Runs"])
def approve(request: HttpRequest, id: int) -> Any:
    control.approve(get_object_or_404(Run, pk=id).pk, user_of(request))
    return summarise(find_run(id))


@router.post("runs/{int:id}/reject", auth=APPROVE, response=RunSummary, tags=["Runs"])
def reject(request: HttpRequest, id: int) -> Any:
    control.reject(get_object_or_404(Run, pk=id).pk, user_of(request))
    return summarise(find_run(id))


@router.post("runs/{int:id}/{action}", auth=CONTROL, response=RunSummary, tags=["Runs"])
def act_on_run(
    request: HttpRequest,
    id: int,
    action: Literal["pause", "resume", "cancel", "retry", "dismiss"],
    confirm: Confirm = False,
) -> Any:
    control.act(action, get_object_or_404(Run, pk=id).pk, confirm, user_of(request))
    return summarise(find_run(id))


@router.get(
    "servers", auth=Bearer("engine.view_server"), response=list[ServerOut], tags=["Servers"]
)
def list_servers(request: HttpRequest) -> Any:
    return Server.objects.with_status()


@router.post(
    "servers/{path:name}/{action}",
    auth=Bearer("engine.drain_server"),
    response=ServerOut,
    tags=["Servers"],
)
def act_on_server(request: HttpRequest, name: str, action: Literal["drain", "enable"]) -> Any:
    control.set_drained(get_object_or_404(Server, name=name), action == "drain")
    return Server.objects.with_status().get(name=name)


@router.get("jobs", auth=Bearer("engine.view_job"), response=list[JobOut], tags=["Jobs"])
def list_jobs(request: HttpRequest) -> Any:
    return Job.objects.all()


@router.post("jobs/{path:name}/runs", auth=START, response={201: RunSummary}, tags=["Jobs"])
def start_job(
    request: HttpRequest, name: str, body: InputsIn = NO_INPUTS, key: IdempotencyKey = ""
) -> Any:
    job = get_object_or_404(Job, name=name)
    run = run_job(job, user_of(request), scoped(request, key), body.inputs)
    if body.inputs and run.inputs != job.read_inputs(body.inputs):
        raise Refusal(f"This key started run {run.pk}, with other inputs.", "Idempotency-Key")
    return Status(201, summarise(find_run(run.pk)))


@router.post("jobs/{path:name}/rehearsals", auth=START, response={201: RunSummary}, tags=["Jobs"])
def rehearse_job(request: HttpRequest, name: str, body: InputsIn = NO_INPUTS) -> Any:
    """Its result is at `rehearsals/ID`."""
    job = get_object_or_404(Job, name=name)
    run = look_at(job, user_of(request), job.read_inputs(body.inputs))
    return Status(201, summarise(find_run(run.pk)))


@router.post("jobs/{path:name}/schedule/{action}", auth=CONTROL, response=RoutineOut, tags=["Jobs"])
def act_on_jobs_schedule(
    request: HttpRequest, name: str, action: Literal["pause", "resume"]
) -> Any:
    return schedules.set_paused(get_object_or_404(Job, name=name), action == "pause")


@router.get("chains", auth=Bearer("engine.view_chain"), response=list[RoutineOut], tags=["Chains"])
def list_chains(request: HttpRequest) -> Any:
    return Chain.objects.all()


@router.post("chains/{path:name}/runs", auth=START, response={201: ChainRunOut}, tags=["Chains"])
def start_chain(request: HttpRequest, name: str, key: IdempotencyKey = "") -> Any:
    run = chains.start(get_object_or_404(Chain, name=name), user_of(request), scoped(request, key))
    return Status(201, chains.summarise(run.pk))


@router.post(
    "chains/{path:name}/schedule/{action}", auth=CONTROL, response=RoutineOut, tags=["Chains"]
)
def act_on_chains_schedule(
    request: HttpRequest, name: str, action: Literal["pause", "resume"]
) -> Any:
    return schedules.set_paused(get_object_or_404(Chain, name=name), action == "pause")


@router.get(
    "chain-runs", auth=Bearer("engine.view_chainrun"), response=list[ChainRunOut], tags=["Chains"]
)
def list_chain_runs(
    request: HttpRequest, chain: str = "", last: Last = 20, before: Before = 2**63 - 1
) -> Any:
    runs = ChainRun.objects.filter(pk__lt=before)
    return [
        chains.summarise(run.pk) for run in (runs.filter(title=chain) if chain else runs)[:last]
    ]


@router.get(
    "chain-runs/{int:id}",
    auth=Bearer("engine.view_chainrun"),
    response=ChainRunOut,
    tags=["Chains"],
)
def show_chain_run(request: HttpRequest, id: int) -> Any:
    return chains.summarise(get_object_or_404(ChainRun, pk=id).pk)


@router.post("chain-runs/{int:id}/{action}", auth=CONTROL, response=ChainRunOut, tags=["Chains"])
def act_on_chain_run(
    request: HttpRequest, id: int, action: Literal["cancel", "restart"], confirm: Confirm = False
) -> Any:
    get_object_or_404(ChainRun, pk=id)
    if action == "cancel":
        chains.cancel(id)
    else:
        chains.restart(id, user_of(request), confirm)
    return chains.summarise(id)
