"""Distributes by largest remainder, in whole cents, so that the shares add up to the amount."""

from console.kit import sql
from splitter.planning.functions.fact_sql import Sheet, facts, sums
from splitter.planning.rules.filters import Region, Restriction
from splitter.planning.rules.notation import UNASSIGNED
from splitter.planning.rules.operation import Operation
from splitter.planning.storage import column, columns, literal, natural, table

ASSIGNED = Restriction(excluded=Restriction(frozenset([UNASSIGNED])))

# Writes one key figure's shares, and the withdrawals from their sources, to `planning_moves`.
# Returns how many amounts stay where they are, because their weights add up to nothing.
SHARE = """
    WITH sources AS (
        SELECT {cell} row_number() OVER () AS source, sum({figure}) AS amount,
               array_agg({over}) AS givers, array_agg({figure}) AS given
        FROM ({source}) AS parts GROUP BY {cell} () HAVING count(*) > 0),
    weighed AS (
        SELECT sources.*, {over}, place, weight, abs(amount) * 1e{decimals} AS cents,
               sum(weight) OVER (PARTITION BY source) AS total
        FROM sources JOIN ({weights}) AS weights ON {matching}),
    divided AS (
        SELECT *, cents * weight * sign(total) AS dividend, abs(total) AS divisor
        FROM weighed WHERE total <> 0),
    floored AS (
        SELECT *, div(dividend - remainder, divisor) AS share FROM divided,
             LATERAL (SELECT mod(mod(dividend, divisor) + divisor, divisor) AS remainder) AS rest),
    ranked AS (
        SELECT *, row_number() OVER (PARTITION BY source ORDER BY remainder DESC, place) AS rank,
               cents - sum(share) OVER (PARTITION BY source) AS spare
        FROM floored),
    moved AS (
        INSERT INTO planning_moves ({cell} {over}, {figure})
        SELECT {cell} {over}, sign(amount) * (share + (rank <= spare)::int) * 1e-{decimals}
        FROM ranked
        UNION ALL
        SELECT {cell} unnest(givers), -unnest(given) FROM ranked WHERE rank = 1)
    SELECT (SELECT count(*) FROM sources WHERE amount <> 0)
         - (SELECT count(*) FROM ranked WHERE amount <> 0 AND rank = 1)
"""


def distribute(operation: Operation, sheet: Sheet, package: Region) -> None:
    """Distributes the amounts.

    All moves are worked out before any is made, since the reference may be among the targets.
    """
    over, figures = operation.function.over, sheet.own(operation.figures)
    cell = [name for name in sheet.names if name != over]
    matched = [name for name in cell if name not in operation.reference]
    source = [operation.filter, operation.source, package]
    sql.execute(
        f"CREATE TEMPORARY TABLE planning_moves (LIKE {table(sheet.cube)} INCLUDING DEFAULTS)"
    )
    # Facts that an earlier step has just written have no statistics, and are taken for few.
    sql.execute("SET LOCAL enable_nestloop = off")
    for figure in figures:
        equal = [f"sources.{each} = weights.{each}" for each in map(column, matched)]
        ((stayed,),) = sql.fetch(
            SHARE.format(
                cell="".join(f"{column(name)}, " for name in cell),
                over=column(over),
                figure=column(figure),
                decimals=sheet.cube.decimals[figure],
                source=sums(
                    facts([sheet.cube], source, sheet.names, [figure]), sheet.names, [figure]
                ),
                weights=_keys(operation) or _reference(operation, sheet, package, matched, figure),
                matching=" AND ".join(["true", *([] if operation.function.keys else equal)]),
            )
        )
        sheet.counters["amounts_without_reference"] += stayed
    sql.execute("SET LOCAL enable_nestloop TO DEFAULT")
    moves = sums("SELECT * FROM planning_moves", sheet.names, figures)
    nothing = ", ".join("0" for _ in figures)
    sheet.add(f"SELECT * FROM ({moves}) AS net WHERE ({columns(figures)}) <> ({nothing})", figures)
    sheet.prune([operation.filter, package] if sheet.left_out else source)
    sql.execute("DROP TABLE planning_moves")


def _keys(operation: Operation) -> str:
    if not (weights := operation.function.weights(operation.variables)):
        return ""
    over = operation.function.over
    values, numbers = literal(operation.targets[over]), literal([f"{each:f}" for each in weights])
    return f"""SELECT * FROM unnest({values}, {numbers}::numeric[])
               WITH ORDINALITY AS keys ({column(over)}, weight, place)"""


def _reference(
    operation: Operation, sheet: Sheet, package: Region, matched: list[str], figure: str
) -> str:
    over, weight = operation.function.over, operation.function.reference_figure or figure
    regions = [{**operation.filter, **operation.reference}, package, {over: ASSIGNED}]
    regions += [{over: operation.filter[over]}] if over in operation.filter else []
    # A cube that the reference does not reach gives no rows, in the right columns.
    cubes = operation.read_for(sheet.cube, operation.reference) or [sheet.cube]
    names = [*matched, over]
    weights = sums(facts(cubes, regions, names, [weight]), names, [weight])
    return f"""SELECT {columns(names)}, {column(weight)} AS weight,
                      row_number() OVER (ORDER BY {", ".join(natural(over))}) AS place
               FROM ({weights}) AS reference"""
