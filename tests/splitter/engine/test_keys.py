from uuid import uuid4

from hypothesis import given
from hypothesis import strategies as st

from console.kit import sql
from splitter.engine.keys import Keys

TEXTS = st.text(st.characters(codec="utf-8", exclude_characters="\0")) | st.sampled_from(
    ["NULL", "", " a", "{", 'a"b', "a\\", "a,b"]
)


@given(texts=st.lists(TEXTS, min_size=1))
def test_text_keys_survive_postgresql_and_python_alike(db, texts):
    keys = Keys.of(texts, "text")
    ((parsed, literal),) = sql.fetch("SELECT %s::text[], %s::text[]::text", [keys.literal, texts])
    assert parsed == list(keys) == list(Keys(literal, len(texts), "text")) == texts


def test_keys_have_their_type_and_a_part_knows_its_position():
    ids = [uuid4() for _ in range(3)]
    part = Keys.of(ids, "uuid").part(1)
    assert (list(part), part.position, len(part)) == (ids[1:], 1, 2)
    assert [list(each) for each in Keys.cut(range(5), 2)] == [[0, 1], [2, 3], [4]]
