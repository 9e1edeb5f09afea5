import pytest

from tests.support.work import assert_invariants


@pytest.fixture(autouse=True)
def invariants_hold_afterwards(cluster):
    yield
    assert_invariants()
