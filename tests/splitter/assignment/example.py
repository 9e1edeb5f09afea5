"""The example configuration on the public retail invoices, and what it should give."""

import csv
from collections import Counter
from decimal import Decimal

from tests.support.work import SHARED

CONFIG = SHARED / "examples/assignment.toml"
INVOICES = SHARED / "data/retail-invoices.csv"
IMPORT = [
    "import_data",
    "records",
    INVOICES,
    "--set",
    "object_type=Invoice",
    "--map",
    "id=InvoiceNo",
]
DISTRIBUTE = ["distribute_data", "--component", "assignment", "--object-type", "Invoice"]


def expected():
    """Worked out without the product: each owner that load cannot affect, and the totals."""
    fixed, british = {}, 0
    with INVOICES.open(newline="") as file:
        for row in csv.DictReader(file):
            if Decimal(row["AmountGBP"]) >= 5000:
                fixed[row["InvoiceNo"]] = "key-accounts"
            elif row["Country"] in ("Germany", "Austria", "Switzerland"):
                fixed[row["InvoiceNo"]] = "rep-dach"
            elif row["Country"] == "United Kingdom":
                british += 1
            else:
                fixed[row["InvoiceNo"]] = "sales-desk"
    totals = Counter(fixed.values())
    totals.update({"rep-uk-1": 10_000, "rep-uk-2": 10_000, "sales-desk": british - 20_000})
    return fixed, totals
