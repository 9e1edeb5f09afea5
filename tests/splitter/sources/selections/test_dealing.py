import pytest
from hypothesis import given
from hypothesis import strategies as st

from splitter.engine.models import Chunk
from splitter.engine.request import Request
from splitter.engine.runs import control
from splitter.engine.start import distribute_data
from splitter.sources.models import Footprint
from splitter.sources.selections.dealing import CHUNKS_IN_A_PASS, Dealing
from tests.splitter.sources.support import parameters
from tests.support.work import add_server, assert_invariants, chunk_by_chunk, configure, work

ROWS = 64_000
ITEM = f"""
    CREATE TABLE item (id int PRIMARY KEY, value int DEFAULT 0, rank int, flag int, text text);
    INSERT INTO item (id, text) SELECT n, repeat('x', 100) FROM generate_series(1, {ROWS}) AS n;
    CREATE INDEX ON item (rank); CREATE INDEX ON item (id) WHERE flag = 1; ANALYZE item
"""


@given(
    keys=st.integers(1, 100_000),
    rows_a_page=st.floats(1, 200),
    cached_pages=st.integers(16, 10**6),
    size=st.integers(100, 100_000),
    is_fixed=st.booleans(),
)
def test_each_key_is_dealt_once_and_a_pass_outlasts_a_chunk(
    keys, rows_a_page, cached_pages, size, is_fixed
):
    dealing = Dealing.choose(rows_a_page, cached_pages, size, is_fixed)
    band = range(min(keys, dealing.band))
    chunks, (passes, planned) = list(dealing.chunks(band)), dealing.plan(len(band))
    assert sorted(key for chunk in chunks for key in chunk) == list(band)
    assert max(map(len, chunks)) <= planned <= size and (planned == size or not is_fixed)
    assert passes == 1 or len(band) / passes >= CHUNKS_IN_A_PASS * planned


def request(component, column="value", **engine):
    given = {"source": "shop", "table": "item", "action": "update", "set": {column: "value + 1"}}
    if component == "statement":
        given = parameters(statement=f"UPDATE item SET {column} = value + 1 WHERE id = ANY(:ids)")
    return Request(component, parameters=given, **engine)


@pytest.mark.parametrize("component", ["table", "statement"])
def test_most_rows_are_updated_in_place_also_by_a_take_over(shop, administrator, component):
    shop.sql(ITEM)
    configure(a=2)
    first = distribute_data(request(component))
    chunk_by_chunk(add_server("a"), 2)
    assert [task.planned for task in first.tasks.exclude(step=None)] == [ROWS / 2] * 2
    control.cancel(first.pk)
    run = work(distribute_data(request(component, take_over=first.pk)))
    assert (shop.values(), run.counters()) == ({1: ROWS}, {"rows_affected": run.total})
    assert run.measured("updated") == run.total and run.measured("in_place") > 0.8 * run.total
    footprint = Footprint.objects.get(run=run)
    assert 0 < footprint.growth < 0.25 * footprint.bytes_before and footprint.wal_bytes > 50 * ROWS
    assert "Updated in place" in administrator.get(run.get_absolute_url()).text
    assert_invariants()


@pytest.mark.parametrize("column", ["rank", "flag"])
@pytest.mark.parametrize("component", ["table", "statement"])
def test_keys_stay_consecutive_where_an_index_uses_the_column(shop, component, column):
    shop.sql(ITEM)
    distribute_data(request(component, column))
    chunk_by_chunk(add_server("a"), 1)
    assert Chunk.objects.get(position=0).literal.startswith("{1,2,3,")
