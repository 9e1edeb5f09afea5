"""Settles how to read the values that have two readings, such as 1.234 and 03/04/2026."""

from collections.abc import Sequence
from decimal import Decimal

from console.kit.files import advice, cells
from console.kit.files.cells import Type
from console.kit.files.survey import SPELLINGS, Survey
from console.kit.refusal import Refusal, quote

OPTIONS = {Type.NUMBER: ("decimal", "point", "comma"), Type.DATE: ("date_order", "dmy", "mdy")}
WORDS = {
    ".": "with a decimal point",
    ",": "with a decimal comma",
    "dmy": "with the day first",
    "mdy": "with the month first",
}
# A file has semicolons between its cells because it needs the comma for its numbers.
CUSTOMARY = {",": ".", ";": ","}
OUTWEIGHS = 3
"""How many times as many cells a column needs to keep a spelling that its file contradicts."""


def settle(column: Survey, kind: Type, alike: Sequence[Survey], separator: str) -> str:
    """Finds a column's spelling from the values that fit only one, or refuses to guess.

    `alike` holds all the file's columns of that type, since a file has one way of writing. A few
    odd cells must not decide a column, so the more that speaks against a spelling, the more
    proofs it needs.
    """
    spellings, own = SPELLINGS[kind], column.cell_counts
    proofs = {each: sum(survey.cell_counts[each] for survey in alike) for each in spellings}
    likeliest, other = sorted(spellings, key=lambda each: (-own[each], -proofs[each]))
    in_doubt = own[f"ambiguous {kind}"]
    if not in_doubt or own[likeliest] >= OUTWEIGHS * (in_doubt + own[other]):
        return likeliest
    customary = CUSTOMARY.get(separator)
    needed = {likeliest: 1, other: in_doubt + 1}.get(customary or "", min(in_doubt, 2))
    if proofs[likeliest] >= needed and not proofs[other]:
        return likeliest
    # Between commas, 1.234 needs no proof. A quoted "1,234" anywhere in the file casts doubt again.
    has_commas = any(survey.counts["ambiguous comma"] for survey in alike)
    if customary == likeliest == "." and not (proofs[","] or has_commas):
        return likeliest
    raise _ambiguous(column, kind, alike)


def reading(column: Survey, kind: Type, spelling: str) -> str:
    """Says which of two readings was taken, if the column has a value that needs it."""
    if not (example := column.examples.get(f"ambiguous {kind}")):
        return ""
    return (
        f"Column {quote(column.heading)} is read {WORDS[spelling]}: "
        f"{quote(example)} is {_meaning(example, kind, spelling)}."
    )


def _meaning(example: str, kind: Type, spelling: str) -> str:
    """Words a value so that it cannot be mistaken in its turn."""
    if kind == Type.DATE:
        day = cells.parse_moment(example, spelling)
        return f"{day.day} {day:%B}"
    number = Decimal(cells.parse_number(example.rstrip("% "), spelling))
    words = f"{number:.0f}" if number == int(number) else f"about {number:.2f}"
    return f"{words} percent" if example.endswith("%") else words


def _ambiguous(column: Survey, kind: Type, alike: Sequence[Survey]) -> Refusal:
    example = column.examples[f"ambiguous {kind}"]
    readings = " or ".join(_meaning(example, kind, each) for each in SPELLINGS[kind])
    sentences = [
        f"Column {quote(column.heading)} is ambiguous: {quote(example)} can be {readings}."
    ]
    for spelling in SPELLINGS[kind]:
        if witness := next((each for each in [column, *alike] if each.counts[spelling]), None):
            sentences.append(
                f"{quote(witness.examples[spelling])} in column {quote(witness.heading)} "
                f"is written {WORDS[spelling]}."
            )
    option, *choices = OPTIONS[kind]
    remedy = advice.advise(
        command=" or ".join(f"{advice.flag(option)} {choice}" for choice in choices),
        screen=advice.option(option),
    )
    return Refusal(" ".join([*sentences, f"Settle it with {remedy}."]), option)
