from loyalty.models.block import PointBlock, SystemRecord
from loyalty.models.ledger import Entry, Member, Transaction
from loyalty.models.program import Partner, Program

__all__ = ["Entry", "Member", "Partner", "PointBlock", "Program", "SystemRecord", "Transaction"]
