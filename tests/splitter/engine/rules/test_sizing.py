from hypothesis import given
from hypothesis import strategies as st

from splitter.engine.rules.sizing import Sizer

MOST, LIMIT = 25_000, 60


def settle(sizer, seconds_of, chunks=25):
    for _ in range(chunks):
        keys = sizer.portion(0, MOST)
        sizer.took(keys, seconds_of(keys), LIMIT)
    return sizer.portion(0, MOST)


@given(each=st.floats(1e-7, 0.4), fixed=st.floats(0, 0.05))
def test_chunks_come_to_about_half_a_second(each, fixed):
    size = settle(Sizer(MOST, adapts=True), lambda keys: fixed + each * keys)
    seconds = fixed + each * size
    assert seconds <= 0.51 and (size == MOST or seconds + each > 0.45)


@given(each=st.floats(1e-7, 1e-3), fixed=st.floats(0.2, 7))
def test_a_cost_that_every_chunk_has_does_not_shrink_them(each, fixed):
    size = settle(Sizer(MOST, adapts=True), lambda keys: fixed + each * keys)
    assert size == MOST or each * size > 2 * fixed


def test_a_fixed_size_stays_however_long_it_takes_and_returns_after_a_time_out():
    sizer = Sizer(1000)
    assert settle(sizer, lambda keys: 50) == 1000
    sizer.timed_out(5000, 1000)
    assert settle(sizer, lambda keys: 40) == 500
    assert settle(sizer, lambda keys: 1) == 1000


@given(slow=st.integers(0, 1023), adapts=st.booleans())
def test_one_slow_key_is_found_by_halving(slow, adapts):
    sizer, position, time_outs = Sizer(1024, adapts), 0, 0
    while position < 1024:
        keys = sizer.portion(position, 1024 - position)
        if keys > 1 and position <= slow < position + keys:
            sizer.timed_out(position, keys)
            time_outs += 1
        else:
            sizer.took(keys, LIMIT if position == slow else 0.001, LIMIT)
            position += keys
    assert time_outs <= 10
