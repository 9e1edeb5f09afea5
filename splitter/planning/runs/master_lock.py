"""The master lock: taken with the run, proved by each package, and released at any ending."""

from django.contrib.auth.models import User
from django.core.exceptions import PermissionDenied
from django.db import transaction

from console.kit import sql
from console.kit.audit import log_action
from console.kit.refusal import Refusal, Unconfirmed
from splitter.engine.models import Run
from splitter.engine.runs import control
from splitter.engine.runs.overlap import Busy
from splitter.engine.states import RunState
from splitter.planning import storage
from splitter.planning.frozen import SequenceSettings
from splitter.planning.functions.fact_sql import condition
from splitter.planning.models import Characteristic, Cube, Lock, Release
from splitter.planning.rules.filters import Region
from splitter.planning.rules.operation import Claim
from splitter.planning.rules.shapes import Shape


def take(run: Run) -> None:
    settings = SequenceSettings.of(run)
    wanted = settings.claims
    cubes = {claim.cube.id: claim.cube for claim in wanted}
    storage.guard(cubes)
    current = {cube.pk: cube.shape for cube in Cube.objects.filter(pk__in=cubes)}
    for cube in cubes.values():
        if current.get(cube.id) != cube:
            raise Refusal(f"The cube {cube.name} was redefined after this run had been requested.")
    for lock in Lock.objects.on(*cubes):
        for claim in wanted:
            if any(claim.conflicts_with(held) for held in lock.claims):
                raise locked(claim.cube, lock)
    Lock.objects.create(run=run).cubes.set(cubes)
    # Now, since packages that added the same value would wait for each other's commit.
    new = [each.new_values() for each in settings.operations]
    for name in sorted({name for values in new for name in values}):
        Characteristic.find(name).add({value for values in new for value in values.get(name, ())})


def take_again(run: Run, confirmed: bool) -> None:
    """Takes the lock at a resume or a retry.

    A paused run has kept its lock, unless someone deleted it.
    """
    if Lock.objects.filter(run=run).exists():
        return
    take(run)
    require_unchanged(run, run, confirmed)


def require_unchanged(run: Run, earlier: Run, confirmed: bool) -> None:
    """Asks if the data has changed since `earlier` let go of it. `run` holds the lock now."""
    before = Release.objects.get(run=earlier)
    shapes = [cube.shape for cube in Cube.objects.all()]
    changed = [
        f"the {'filtered' if claim.writes else 'source or reference'} data in {claim.cube.name}"
        for claim, digest in zip(SequenceSettings.of(earlier).claims, before.digests, strict=True)
        if claim.cube not in shapes or _digest(claim) != digest
    ]
    if changed:
        what = " and ".join(dict.fromkeys(changed))
        if not confirmed:
            raise Unconfirmed(
                f"Since run {earlier.pk} released its lock, {what} changed. The packages that are "
                "left would see the new data, and those already saved are not done again."
            )
        run.note(f"It went on, as confirmed, after {what} had changed.")
    before.delete()


def prove(run: Run) -> None:
    """Makes sure that the run has its lock, which then cannot be deleted until this transaction
    ends.
    """
    if not sql.fetch("SELECT 1 FROM planning_lock WHERE run_id = %s FOR KEY SHARE", [run.pk]):
        raise Refusal("Its master lock was deleted, so no more packages can be saved.")


def release(run: Run) -> None:
    """Releases the master lock. The caller holds the run's lock."""
    if lock := Lock.objects.select_for_update().filter(run=run).first():
        if run.state != RunState.SUCCEEDED:
            Release.objects.create(run=run, digests=[_digest(each) for each in lock.claims])
        lock.delete()


def may_delete(lock: Lock, user: User) -> bool:
    settings = lock.settings.following_the_owner(lock.run)
    return user.has_perm("engine.start_run") and settings.may_be_run_by(user)


def delete(lock: Lock, user: User) -> None:
    if not may_delete(lock, user):
        raise PermissionDenied
    log_action(lock, "Delete", holder=(lock, None))
    # First, because it cuts off open packages: a frozen one could hold its proof for ever.
    deleted = f"Its master lock was deleted by {user}."
    control.stop(lock.run_id, deleted)
    with transaction.atomic():
        run = Run.objects.lock(lock.run_id)
        if not run.ended_at and run.error != deleted:  # A paused run has nothing to stop.
            run.note(f"{deleted} That left its data open to others while it was paused.")
        release(run)


def require_free(cube: Shape, region: Region) -> None:
    """Refuses to write to locked data.

    It is for whoever has no master lock, and holds `storage.guard`.
    """
    for lock in Lock.objects.on(cube.id):
        if any(held.conflicts_with(Claim(cube, region, writes=True)) for held in lock.claims):
            raise locked(cube, lock)


def locked(cube: Shape, lock: Lock) -> Refusal:
    return Busy(f"This data in the cube {cube.name} is locked by {lock}.", lock.run)


def _digest(claim: Claim) -> str:
    return sql.fetch(
        f"""SELECT concat(count(*), ' ', sum(hashtextextended(fact::text, 0)))
            FROM {storage.table(claim.cube)} AS fact WHERE {condition(claim.cube, claim.region)}"""
    )[0][0]
