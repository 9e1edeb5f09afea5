"""What keeps a selection from being asked a second time, for a chunk's keys alone."""

import re
from collections.abc import Iterator, Mapping
from itertools import chain, pairwise

from console.kit.refusal import Refusal
from splitter.sources.sql import outline
from splitter.sources.sql.outline import SET_OPERATIONS, Parts, Table
from splitter.sources.sql.question import Question

RANDOM = re.compile(
    r"random(_normal)?|gen_random_\w+|uuid_generate_v[14]\w*|uuidv[47]|array_(sample|shuffle)"
)
AGGREGATE = re.compile(
    r"avg|count|sum|min|max|mode|every|corr|variance|any_value|\w+_agg\w*"
    r"|(bit|bool)_(and|or|xor)|(stddev|var_|covar_|regr_|percentile_)\w*"
)
# Of two columns with their tables' names, in a text that has a space between any two tokens.
COMPARISON = re.compile(r"\w+ \. (\w+) ([<>=!](?: [<>=])?) \w+ \. (\w+)")


def require_askable(question: Question, code: Mapping[str, str] | None = None) -> None:
    """Refuses a selection that cannot be asked again.

    `code` is that of the source's own functions among `question.functions`, if it is known.
    """
    if obstacle := first_obstacle(question, code or {}):
        raise Refusal(
            "Each chunk asks the selection again, to leave alone the rows that have stopped "
            f"matching. This one cannot be asked again by key, because {obstacle}. Rewrite it, "
            "or turn recheck off to change the selected rows whatever has happened to them.",
            "select",
        )


def first_obstacle(question: Question, code: Mapping[str, str]) -> str:
    obstacles = Obstacles(question)
    return next(chain(obstacles.in_text(), obstacles.in_functions(code)), "")


class Obstacles:
    """Finds the obstacles, each worded to follow "because"."""

    def __init__(self, question: Question) -> None:
        self.question = question

    def in_text(self) -> Iterator[str]:
        if self.question.has_offset:
            yield "OFFSET depends on the other rows"
        changed = self._changed()
        for branch in _branches(self.question.parts):
            if _has_distinct_on(branch):
                yield "DISTINCT ON depends on the other rows"
            # Its HAVING is about the rows of one key. An aggregate in the key itself is not.
            yield from self._in_query(branch, changed, outline.until(branch, ("FROM",)))
        views = [view for table in self.question.tables if (view := self.question.view(table))]
        inner = [
            query for each in (self.question.parts, *views) for query in outline.subqueries(each)
        ]
        for query in (*views, *inner):
            ungrouped = [] if _is_grouped_by(query, self.question.key) else query
            yield from self._in_query(query, changed, ungrouped)
        names = {
            part.name for each in (self.question.parts, *views) for part in outline.everything(each)
        }
        for table in sorted(changed):
            if self._can_unmatch_others(table, names) and self._reads_other_rows(table):
                yield f"it reads other rows of {table}, so the job's own changes could alter it"

    def in_functions(self, code: Mapping[str, str]) -> Iterator[str]:
        for function, text in code.items():
            called = re.findall(r"(\w+)\s*\(", text.lower())
            tables = sorted(
                self._changed().intersection(re.findall(r"\w+", f"{text} {text.lower()}"))
            )
            if any(map(RANDOM.fullmatch, called)):
                yield f"{function}() gives another answer each time"
            elif tables and (any(map(AGGREGATE.fullmatch, called)) or "over" in called):
                yield f"{function}() depends on other rows of {tables[0]}, which the job changes"

    def _can_unmatch_others(self, table: str, names: set[str]) -> bool:
        """Says whether a change of the table can matter to a selection with these names in it."""
        changes = [change for change in self.question.changes if change.table.name == table]
        verbs = {change.verb for change in changes}
        if verbs == {"UPDATE"}:
            return any(change.set_columns & names for change in changes)
        return not (verbs == {"DELETE"} and _finds_later_duplicates(self.question.parts))

    def _reads_other_rows(self, table: str) -> bool:
        """Says whether a key's answer depends on rows of the table that belong to other keys."""
        keys = {
            name
            for each in self.question.changes
            if each.table.name == table
            for name in each.key_columns
        }
        first = next(outline.from_items(self.question.parts), None)
        is_direct = (
            isinstance(first, Table) and self.question.tables == [first] and first.name == table
        )
        if is_direct and self.question.key and keys and self.question.key not in keys:
            return True  # Such as the parents of the rows that match.
        return self._count_reads(self.question.parts, table, {}) > 1

    def _count_reads(self, query: Parts, table: str, known: dict[Table, int]) -> int:
        """Counts the query's reads of the table. Reads of one and the same row count once."""
        counts = [0]
        for branch in _branches(outline.body(query)):
            count = 0
            for item in outline.from_items(branch):
                if isinstance(item, Table):
                    count += self._count_reads_behind(item, table, known)
            for level in outline.own_levels(branch):
                for place, part in enumerate(level):
                    if part.inner and part.is_query:
                        reads = self._count_reads(part.inner, table, known)
                        if _is_key_in(level[:place], part.inner, self.question.key):
                            counts.append(reads)
                        else:
                            count += reads
            counts.append(count)
        return max(counts)

    def _count_reads_behind(self, item: Table, table: str, known: dict[Table, int]) -> int:
        if item not in known:
            # Noted first, because a recursive query meets its own name again.
            behind = self.question.tables_in(self.question.definition(item) or [], set())
            known[item] = int(table in {item.name, *(each.name for each in behind)})
            if definition := self.question.definition(item):
                known[item] = self._count_reads(definition, table, known)
        return known[item]

    def _in_query(self, query: Parts, changed: set[str], ungrouped: Parts) -> Iterator[str]:
        words = {part.word for level in outline.own_levels(query) for part in level}
        for name in filter(RANDOM.fullmatch, outline.calls(query)):
            yield f"{name}() gives another answer each time"
        if "TABLESAMPLE" in words:
            yield "the TABLESAMPLE of a subquery gives another answer each time"
        features = [f"{name}()" for name in filter(AGGREGATE.fullmatch, outline.calls(ungrouped))]
        if "OVER" in words:
            features.insert(0, "a window")
        if _has_distinct_on(query):
            features.append("DISTINCT ON")
        features += [f"an inner {word}" for word in ("OFFSET", "LIMIT", "FETCH") if word in words]
        for table in self.question.tables_in(query, set()) if features else []:
            if table.name in changed:
                yield f"{features[0]} depends on other rows of {table.name}, which the job changes"

    def _changed(self) -> set[str]:
        """Names the tables that the job changes.

        Where the statement does not say, that is the one selected from first.
        """
        tables = [change.table for change in self.question.changes]
        if not tables:
            firsts = (self._first_table(branch, set()) for branch in _branches(self.question.parts))
            tables = [table for table in firsts if table]
        behind_views = [
            self._first_table(self.question.view(table) or [], set()) for table in tables
        ]
        return {table.name for table in (*tables, *behind_views) if table}

    def _first_table(self, query: Parts, seen: set[Table]) -> Table | None:
        item = next(outline.from_items(query), None)
        if isinstance(item, list):
            return self._first_table(item, seen)
        if item and item not in seen and (definition := self.question.definition(item)):
            return self._first_table(definition, seen | {item})
        return item


def _branches(parts: Parts) -> list[Parts]:
    """Lists the queries that give the keys: one, or each side of a UNION and its like."""
    return outline.split(parts, *SET_OPERATIONS)


def _has_distinct_on(query: Parts) -> bool:
    return any((one.word, other.word) == ("DISTINCT", "ON") for one, other in pairwise(query))


def _is_grouped_by(query: Parts, key: str) -> bool:
    by_number = {str(place): name for place, name in enumerate(outline.columns(query), start=1)}
    for clause in outline.clauses(query, "GROUP"):
        for item in filter(None, outline.listed(clause[1:])):
            if key and key == by_number.get(item[0].text, outline.column_of(item)):
                return True
    return False


def _is_key_in(before: Parts, subquery: Parts, key: str) -> bool:
    """Says whether it reads `key IN (SELECT key …)`, which is about the key's own row."""
    names = [part.name for part in before[-3:] if part.word != "NOT"]
    return bool(key) and names[-2:] == [key, "in"] and outline.columns(subquery)[0] == key


def _finds_later_duplicates(parts: Parts) -> bool:
    """Says whether rows are compared only as in `a.email = b.email AND a.id > b.id`.

    The first of each set of duplicates is then never selected, and all others go on matching.
    """
    text = " ".join(part.name or part.text for part in outline.everything(parts))
    comparisons = COMPARISON.findall(text)
    if any(one != other for one, _, other in comparisons) or re.search(
        r"\bnot (exists|in)\b", text
    ):
        return False
    return sorted(sign for _, sign, _ in comparisons if sign != "=") in (["<"], [">"])
