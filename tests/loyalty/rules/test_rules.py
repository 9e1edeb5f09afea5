from datetime import date, timedelta

from hypothesis import given
from hypothesis import strategies as st

from loyalty.rules import forecast
from loyalty.rules.batching import Batching, Workload, book
from loyalty.rules.pool import Pool, Stock

HOST, DAY = (1, None), date(2025, 1, 1)
settings = st.builds(
    Batching, st.none() | st.integers(1, 30), st.none() | st.sampled_from([0.1, 2, 33.3, 99])
)


class Installation:
    """One block, and the system records of several processes."""

    def __init__(self, points, batching):
        self.points, self.batching = points, batching
        self.used = self.updates = 0
        self.records = {}

    def pending(self, but=None):
        return sum(own[1].used for name, own in self.records.items() if name != but and 1 in own)

    def move(self, process, points):
        pool = Pool([Stock(1, HOST, self.points, self.points - self.used - self.pending())])
        done = pool.draw(HOST, DAY, points) if points > 0 else pool.give_back([(1, -points)])
        own, others = self.records.get(process, {}), {1: self.pending(but=process)}
        booking = book(pool, self.batching, own, others)
        self.records = ({} if booking.swept else self.records) | {process: dict(booking.own)}
        self.used += sum(points for _, points in booking.updates)
        self.updates += len(booking.updates)
        return points < 0 or done is not None


@given(st.integers(1, 300), settings, st.lists(st.tuples(st.integers(0, 4), st.integers(-20, 40))))
def test_a_block_pays_just_when_its_points_exist(points, batching, moves):
    installation, awarded = Installation(points, batching), 0
    for process, wanted in moves:
        if wanted := max(wanted, -awarded):
            paid = installation.move(process, wanted)
            assert paid == (awarded + wanted <= points)
            awarded += wanted * paid
            assert 0 <= installation.used == awarded - installation.pending()


@given(st.builds(Workload, *[st.integers(1, most) for most in (200, 9, 1000, 5)]), settings)
def test_the_calculator_agrees_with_the_rules(workload, batching):
    installation = Installation(workload.block, batching)
    for n in range(workload.accruals):
        installation.move(n % workload.processes, workload.points)
    left_over = sum(map(len, installation.records.values()))
    assert workload.updates(batching) == installation.updates + left_over


def test_forecast():
    assert forecast.run_out(95, 100, DAY - timedelta(9), DAY) == DAY + timedelta(10)
    assert forecast.run_out(10**15, 1, DAY, DAY) is None
    days = forecast.burn_down(100, {DAY: 30, DAY + timedelta(2): 20}, DAY + timedelta(3))
    assert [left for _, left in days] == [100, 70, 70, 50, 50]


@given(st.integers(0, 5000))
def test_a_burn_down_fits_and_runs_from_full_to_now(age):
    days = forecast.burn_down(100, {DAY: 30}, DAY + timedelta(age))
    assert len(days) <= forecast.MOST_BARS and (days[0][1], days[-1][1]) == (100, 70)
