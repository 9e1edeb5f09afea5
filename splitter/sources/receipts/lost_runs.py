"""Asks a source about runs that the console has forgotten, because its database was restored.

Each run leaves a label among its receipts, which says what work it is and for whom.
"""

import json
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from datetime import datetime
from uuid import UUID

from django.db.migrations.recorder import MigrationRecorder
from django.utils import timezone

from console.kit import sql
from console.kit.refusal import Unconfirmed
from console.kit.wording import counted
from splitter.engine.models import Chunk, ProcessRun, Run
from splitter.engine.runs import overlap
from splitter.sources.connections import Connection
from splitter.sources.receipts.own_tables import MARKER, RECEIPT
from splitter.sources.session import Session

RESTORED = "Was the console's database restored from a backup?"
# A label is the receipt at a position that no chunk has.
WRITE_LABEL = f"""
    INSERT INTO {RECEIPT} VALUES (%s, -1, 0, %s)
    ON CONFLICT (run, position, round) DO UPDATE SET result = excluded.result
"""
# The runs whose labels hold one of the texts. Those of version 0.1.0 have no label.
LABELS = f"""
    SELECT marker.run, marker.created_at, label.result FROM {MARKER} marker
    LEFT JOIN {RECEIPT} label ON (label.run, label.position, label.round) = (marker.run, -1, 0)
    WHERE label.result IS NULL OR label.result LIKE ANY(%s)
"""


@dataclass(frozen=True)
class Label:
    at: str
    """When the run last began to work, by the console's clock."""
    installation: str = ""
    title: str = "a run of an earlier version"
    subjects: list[str] = field(default_factory=list)
    chain_run: str = ""
    process: str = ""
    whole: bool = False
    """Whether it has ended with every key done."""

    @property
    def time(self) -> datetime:
        return datetime.fromisoformat(self.at)

    def __str__(self) -> str:
        return f"{self.title}, at work on {timezone.localtime(self.time):%Y-%m-%d at %H:%M:%S %Z}"


def write_label(session: Session, whole: bool = False) -> None:
    label = json.dumps(asdict(_label_of(session.run, whole)))
    session.connection.execute(WRITE_LABEL, [session.run.uuid, label])


def count_receipts(connection: Connection, run: UUID) -> int:
    counting = f"SELECT count(*) FROM {RECEIPT} WHERE run = %s AND position >= 0"
    ((count,),) = connection.execute(counting, [run])
    return int(count)


def done_already(session: Session) -> Label | None:
    """Finds a run that has done the whole of this same process, in this same run of a chain."""
    own = _label_of(session.run)
    if not own.chain_run:
        return None
    same = (each for _, each in _labels(session, own) if each.chain_run == own.chain_run)
    return next((each for each in same if each.process == own.process and each.whole), None)


def ask_if_any(session: Session) -> None:
    """Asks if a forgotten run has done the same work since this run or its chain began."""
    run = session.run
    since, own = overlap.accepted_until(run), _label_of(run)
    if chain_run := overlap.chain_run_of(run):
        confirmations = [chain_run.confirmed_at, *(each.confirmed_at for each in run.lineage())]
        since = max(filter(None, [chain_run.created_at, *confirmations]))
    elif run.epoch == 1 and not run.takes_over_id:
        return
    for uuid, label in _labels(session, own):
        # A chain may name a job twice, and then means it to be done twice.
        is_sibling = label.chain_run == own.chain_run and label.process != own.process
        if label.time <= since or uuid == run.uuid or is_sibling:
            continue
        if chunks := _count_forgotten(session.connection, uuid):
            raise Unconfirmed(
                f"The source shows {counted(chunks, 'chunk')} of a run that is not known here "
                f"({label}). Going on may change its rows a second time. {RESTORED}"
            )


def _labels(session: Session, own: Label) -> Iterator[tuple[UUID, Label]]:
    texts = [f'%"{each}"%' for each in (*own.subjects, own.chain_run) if each]
    for uuid, created_at, stored in session.connection.execute(
        LABELS, [texts], binary=True
    ).fetchall():
        if stored is None:
            yield uuid, Label(created_at.isoformat())
        elif (label := Label(**json.loads(stored))).installation == own.installation:
            yield uuid, label


def _count_forgotten(connection: Connection, uuid: UUID) -> int:
    known = Run.objects.filter(uuid=uuid).defer("frozen").first()
    if known and (known.purged or not known.is_at_rest):
        return 0
    marked = Chunk.objects.filter(step__run__uuid=uuid).exclude(finished_at=None).count()
    return max(count_receipts(connection, uuid) - marked, 0)


def _label_of(run: Run, whole: bool = False) -> Label:
    ((now,),) = sql.fetch("SELECT clock_timestamp()")
    # Every backup of an installation has this same moment, and no other installation has.
    installed = MigrationRecorder.Migration.objects.earliest("pk").applied
    process = ProcessRun.objects.filter(run__in=run.lineage()).select_related("chain_run").first()
    # By its time, because a restored console gives out the same numbers again.
    chain_run = process.chain_run.created_at.isoformat() if process else ""
    name = process.name if process else ""
    return Label(
        now.isoformat(), installed.isoformat(), run.title, run.subjects, chain_run, name, whole
    )
