from loyalty.models.block import PointBlock, SystemRecord
from loyalty.models.ledger import Entry, Loan, Member, Transaction
from loyalty.models.program import Partner, Program

__all__ = [
    "Entry",
    "Loan",
    "Member",
    "Partner",
    "PointBlock",
    "Program",
    "SystemRecord",
    "Transaction",
]
