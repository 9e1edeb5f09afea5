import pytest

from tests.support.work import assert_invariants


@pytest.fixture
def shop(transactional_db, shop):
    """A write-back announces itself in a transaction of its own, which no test's can hold."""
    yield shop
    assert_invariants()
