"""Judges how far a source's replicas are behind.

The lag that PostgreSQL reports stands still when a replica freezes, and is gone when it stops. So a
run also notes the primary's position, and measures how long each replica takes to reach it.
"""

from dataclasses import dataclass
from datetime import datetime, timedelta

from psycopg.rows import class_row

from splitter.engine.component import Hold
from splitter.sources.models import ReplicaTarget
from splitter.sources.session import Session

PRIMARY = """
    SELECT now(), pg_postmaster_start_time(),
           CASE WHEN NOT pg_is_in_recovery() THEN (pg_current_wal_flush_lsn() - '0/0')::bigint END
"""
# Each connected replica, and each slot that waits for one. A replica that has caught up goes on
# reporting its last lag for a while.
REPLICAS = """
    SELECT application_name, host(client_addr) AS address, slot_name::text AS slot,
           pid IS NOT NULL AS is_connected, slot_type IS NOT DISTINCT FROM 'logical' AS is_logical,
           (CASE WHEN pid IS NULL THEN coalesce(confirmed_flush_lsn, restart_lsn)
                 ELSE replay_lsn END - '0/0')::bigint AS position,
           CASE WHEN replay_lsn < sent_lsn THEN replay_lag END AS reported_lag,
           reply_time AS last_reply
    FROM pg_stat_replication FULL JOIN pg_replication_slots ON active_pid = pid
    WHERE coalesce(database, current_database()) = current_database()
      AND wal_status IS DISTINCT FROM 'lost'
"""
MAY_LOSE_COMMITS = """
    SELECT WHERE (current_setting('synchronous_standby_names') = ''
                  OR current_setting('synchronous_commit') = 'local')
      AND (EXISTS (SELECT FROM pg_replication_slots WHERE slot_type = 'physical')
           OR EXISTS (SELECT FROM pg_stat_replication
                      WHERE pid NOT IN (SELECT coalesce(active_pid, 0) FROM pg_replication_slots)))
"""
LONG_AGO = timedelta(days=365)


@dataclass(frozen=True)
class Replica:
    application_name: str | None
    address: str | None
    slot: str | None
    is_connected: bool
    is_logical: bool
    position: int | None
    """Unknown for a backup or an archiver, and to a login that may not see it."""
    reported_lag: timedelta | None
    last_reply: datetime | None

    @property
    def name(self) -> str:
        """Stays the same when it reconnects. Replicas often share their application name."""
        if self.slot:
            return self.slot
        named = self.application_name not in ("", "walreceiver")
        return str(self.application_name if named else self.address or self.application_name)

    @property
    def described(self) -> str:
        if self.slot:
            return " ".join(filter(None, [self.application_name, f"on the slot {self.slot}"]))
        return " at ".join(filter(None, [self.application_name, self.address]))

    def silent_since(self, now: datetime) -> datetime:
        """Guesses since when a replica is behind, if this run sees it for the first time."""
        if self.is_connected:
            return min(self.last_reply or now, now)
        # A reader of a logical slot may come by only now and then. A standby should be there.
        return now if self.is_logical else now - LONG_AGO


def hold_if_behind(session: Session, seconds: float) -> None:
    # In binary, because psycopg cannot read a time in every DateStyle that a source may have.
    ((now, started_at, position),) = session.connection.execute(PRIMARY, binary=True)
    if position is None:
        return
    run, limit = session.run, timedelta(seconds=seconds)
    # A resume, a restart of the source and a failover each make it forget the replicas it knew.
    known = ReplicaTarget.objects.filter(
        run=run, source=session.source, epoch=run.epoch, primary_started_at=started_at
    )
    targets = {each.replica: each for each in known}
    behind = []
    for name, replica in _furthest_behind(session).items():
        target = targets.pop(name, None)
        if replica.position is None:
            continue
        if target is None or replica.position >= target.position:
            target, _ = ReplicaTarget.objects.update_or_create(
                run=run,
                source=session.source,
                replica=name,
                defaults={
                    "epoch": run.epoch,
                    "primary_started_at": started_at,
                    "has_slot": bool(replica.slot),
                    "position": position,
                    "since": now if target else replica.silent_since(now),
                },
            )
        waited = now - target.since if replica.position < target.position else timedelta()
        if (lag := max(waited, replica.reported_lag or timedelta())) > limit:
            state = (
                f"{lag.total_seconds():,.1f} s behind" if replica.is_connected else "not connected"
            )
            behind.append(f"is {state}: {replica.described}.")
    # Dropping a slot says that its replica is gone for good. One without a slot only vanishes.
    behind += [
        f"is no longer connected: {name}. If it is gone for good, pause and resume the run."
        for name, target in targets.items()
        if not target.has_slot and now - target.since > limit
    ]
    if behind:
        raise Hold(
            f"a replica of {session.source} {behind[0]} The limit is {seconds:g} s. A job can "
            "leave a replica out with ignore_replicas."
        )


def may_lose_commits(session: Session) -> bool:
    """Says whether the source has standbys, and commits without waiting for any."""
    with session.transaction():
        return bool(session.connection.execute(MAY_LOSE_COMMITS).rowcount)


def _furthest_behind(session: Session) -> dict[str, Replica]:
    """Finds the replica that is furthest behind under each name, without those that the job leaves
    out.
    """
    ignored = set(session.settings.ignore_replicas)
    found = session.connection.cursor(row_factory=class_row(Replica)).execute(REPLICAS, binary=True)
    watched = [
        each for each in found if not ignored & {each.application_name, each.address, each.slot}
    ]
    watched.sort(key=lambda each: (each.position is not None, -(each.position or 0)))
    return {each.name: each for each in watched}
