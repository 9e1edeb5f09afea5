import datetime
from decimal import Decimal
from typing import Annotated, Any

from django.http import Http404, HttpRequest
from django.shortcuts import get_object_or_404
from ninja import Field, Path, Query, Router, Schema, Status
from pydantic import StringConstraints

from console.kit.endpoints import Bearer, Day, Input, Moment
from console.kit.files.text import tidy
from loyalty.ledger import realtime
from loyalty.models import Member, PointBlock, Transaction

router = Router(tags=["Loyalty"])

NO_NUL = r"^[^\x00]*$"
Text = Annotated[str, StringConstraints(strip_whitespace=True, max_length=255, pattern=NO_NUL)]
InPath = Annotated[str, Path(pattern=NO_NUL)]
Id = Annotated[Text, StringConstraints(min_length=1)]
Owner = Annotated[str, Query(pattern=NO_NUL, description="The partner's name. Default: the host.")]


class TransactionIn(Input):
    id: Id = Field(description="Unique within the partner. The same id twice pays once.")
    member: Id
    type: Text | None = Field(
        None,
        description="accrual, redemption, reversal or return. Default: accrual, or return if "
        "the points or the amount are negative.",
    )
    points: int | None = Field(None, strict=True, lt=10**30, gt=-(10**30))
    amount: Decimal | None = Field(None, max_digits=30)
    partner: Text | None = None
    date: Moment | None = None
    reverses: Text | None = None
    expires: Day | None = None
    program: Text | None = None


class TransactionOut(Schema):
    id: str
    member: str
    type: str
    points: int | None
    partner: str | None
    date: datetime.datetime
    expires: datetime.date | None
    status: str
    reason: str
    balance: int = Field(description="The member's, now.")


class MemberOut(Schema):
    id: str = Field(validation_alias="key")
    name: str
    program: str = Field(validation_alias="program.name")
    balance: int = Field(validation_alias="valid_points")


class BlockOut(Schema):
    name: str
    points: int
    used: int = Field(validation_alias="awarded")
    remaining: int


@router.post(
    "loyalty/transactions",
    auth=Bearer("loyalty.add_transaction"),
    response={200: TransactionOut, 201: TransactionOut},
)
def post_transaction(request: HttpRequest, body: TransactionIn) -> Any:
    """Applies it at once. A repeat answers 200. Read `status`: it may be `rejected`."""
    stored, created = realtime.submit(body.model_dump())
    return Status(201 if created else 200, _describe(stored))


@router.get(
    "loyalty/transactions/{path:id}",
    auth=Bearer("loyalty.view_transaction"),
    response=TransactionOut,
)
def show_transaction(request: HttpRequest, id: InPath, partner: Owner = "") -> Any:
    return _describe(_find(id, partner))


@router.post(
    "loyalty/retries/{path:id}", auth=Bearer("loyalty.retry_transaction"), response=TransactionOut
)
def retry_transaction(request: HttpRequest, id: InPath, partner: Owner = "") -> Any:
    """Applies a rejected transaction again. A processed one stays as it is."""
    return _describe(realtime.retry(_find(id, partner)))


@router.get("loyalty/members/{path:id}", auth=Bearer("loyalty.view_member"), response=MemberOut)
def show_member(request: HttpRequest, id: InPath) -> Any:
    return get_object_or_404(Member.objects.enrolled().with_valid_points(), key=tidy(id))


@router.get("loyalty/blocks", auth=Bearer("loyalty.view_pointblock"), response=list[BlockOut])
def list_blocks(request: HttpRequest) -> Any:
    return PointBlock.objects.with_balance()


def _find(key: str, partner: str) -> Transaction:
    if found := Transaction.objects.filter(key=tidy(key), partner__name=partner or None).first():
        return found
    raise Http404("There is no transaction with that id and partner.")


def _describe(stored: Transaction) -> dict[str, Any]:
    member = Member.objects.with_valid_points().get(pk=stored.member_id)
    return {
        **{name: getattr(stored, name) for name in ("type", "points", "date", "expires")},
        "id": stored.key,
        "member": member.key,
        "partner": stored.partner and stored.partner.name,
        "status": stored.status,
        "reason": stored.reason,
        "balance": member.valid_points,
    }
