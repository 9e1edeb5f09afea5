"""What the functions mean, worked out cell by cell in fractions. It shares no code with them."""

from collections import defaultdict
from fractions import Fraction
from math import floor

from tests.splitter.planning.support import NAMES

CENT = Fraction(1, 100)
FORMULAS = {
    "amount / 3 * 1.5": lambda amount: amount / 2,
    "IF(amount > 1 AND NOT amount = 2, amount - 1.005, ABS(amount))": lambda amount: (
        amount - Fraction("1.005") if amount > 1 and amount != 2 else abs(amount)
    ),
}


def half_up(amount):
    return floor(abs(amount) / CENT + Fraction(1, 2)) * CENT * (1 if amount > 0 else -1)


def shares(amount, weights):
    total = sum(weights.values())
    exact = {name: abs(amount) / CENT * weight / total for name, weight in weights.items()}
    cents = {name: floor(each) for name, each in exact.items()}
    spare = int(abs(amount) / CENT - sum(cents.values()))
    for name in sorted(exact, key=lambda name: cents[name] - exact[name])[:spare]:
        cents[name] += 1
    return {name: each * CENT * (1 if amount > 0 else -1) for name, each in cents.items()}


def calculate(facts, level, function, admitted):
    """`facts` maps cells to amounts. `admitted` gives the filter's values by characteristic."""

    def moved(cell, **changes):
        return tuple(changes.get(name, value) for name, value in zip(NAMES, cell, strict=True))

    def within(cell, region):
        return all(cell[NAMES.index(name)] in values for name, values in region.items())

    before = defaultdict(Fraction)
    for cell, amount in facts.items():
        before[moved(cell, **{name: "#" for name in NAMES if name not in level})] += amount
    after = defaultdict(Fraction, before)
    filtered = {cell: amount for cell, amount in before.items() if within(cell, admitted)}
    source, target = function.get("from", {}), function.get("to", {})
    match function["type"]:
        case "delete":
            after.update(dict.fromkeys(filtered, 0))
        case "revalue":
            factor = 1 + Fraction(function["percent"]["amount"]) / 100
            after.update({cell: half_up(each * factor) for cell, each in filtered.items()})
        case "formula":
            work_out = FORMULAS[function["formula"]["amount"]]
            after.update({cell: half_up(work_out(each)) for cell, each in filtered.items()})
        case "copy":
            after.update({cell: 0 for cell in filtered if within(cell, target)})
            for cell in (cell for cell in before if within(cell, admitted | source)):
                for copy in (moved(cell, version=each) for each in target["version"]):
                    after[copy] += before[cell] * within(copy, admitted)
        case "repost":
            for cell in (cell for cell in filtered if within(cell, source)):
                after[cell] = 0
                after[moved(cell, version=target["version"][0])] += before[cell]
        case "distribute":
            amounts = defaultdict(dict)
            for cell in (cell for cell in filtered if within(cell, source)):
                amounts[moved(cell, month="")][cell] = before[cell]
            for group, givers in amounts.items():
                weights = function.get("keys") or {
                    month: before.get(moved(group, month=month, **function["reference"]), 0)
                    for month in admitted.get("month", "123")
                    if month != "#"
                }
                if sum(weights.values()):
                    for cell, amount in givers.items():
                        after[cell] -= amount
                    for month, share in shares(sum(givers.values()), weights).items():
                        after[moved(group, month=month)] += share
    result = defaultdict(Fraction, facts)
    for cell, amount in after.items():
        result[cell] += amount - before[cell]
    return {cell: amount for cell, amount in result.items() if amount}
