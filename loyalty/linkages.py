from loyalty.models import Member, Transaction
from splitter.links.linkage import Linkage, query_of, register


@register
class Transactions(Linkage):
    name = "loyalty-transactions"
    # The engine may post between two chunks, and must not find a redemption before its accrual.
    order = ("date", "id")
    written = ("status", "reason", "type", "points", "amount", "date", "expires", "program")
    claimed = ("status", "reason")
    is_final = True
    when_gone = "The ledger is never rewritten: a transaction that has changed or gone is listed."

    def stored(self) -> str:
        own = [name for name in self.written if name != "program"]
        paths = {"partner": "partner__name", "program": "member__program__name"}
        return query_of(Transaction.objects.all(), *own, id="key", **paths)


@register
class Members(Linkage):
    name = "loyalty-members"
    written = ("balance", "name", "program")
    changes_with_time = True  # A balance leaves out what has expired.
    removable = "false"
    meant_to_go = "true"
    restores_edited = True
    when_gone = "A member whose row is gone stays, with their points."

    def stored(self) -> str:
        members = Member.objects.with_valid_points()
        return query_of(members, "name", id="key", program="program__name", balance="valid_points")
