from splitter.engine.invariant_registry import holds

holds(
    "Each staged key is done, failed or pending, once",
    """SELECT 'run ' || run.id FROM engine_run run JOIN engine_step step ON step.run_id = run.id
       WHERE NOT run.purged AND step.total <> (
           SELECT coalesce(sum(CASE WHEN finished_at IS NULL THEN size ELSE done + failed END), 0)
           FROM engine_chunk WHERE step_id = step.id)""",
)
holds(
    "A run's total is the sum of its steps",
    """SELECT 'run ' || id FROM engine_run run
       WHERE total <> (SELECT coalesce(sum(total), 0) FROM engine_step WHERE run_id = run.id)""",
)
holds(
    "A task's progress is the sum of its chunks",
    """SELECT 'task ' || task.id FROM engine_task task JOIN engine_run run ON run.id = task.run_id
       WHERE NOT run.purged AND (done::numeric, failed::numeric) <> (
           SELECT coalesce(sum(done), 0), coalesce(sum(failed), 0)
           FROM engine_chunk WHERE task_id = task.id)""",
)
holds(
    "Each failed key is listed",
    """SELECT 'chunk ' || id FROM engine_chunk chunk
       WHERE failed <> (
           SELECT count(*) FROM engine_failure
           WHERE chunk_id = chunk.id AND kind IN ('row', 'chunk'))""",
)
holds(
    "A succeeded run has done every key",
    """SELECT 'run ' || id FROM engine_run run WHERE state = 'succeeded'
       AND total <> (SELECT sum(done) FROM engine_task WHERE run_id = run.id)""",
)
holds(
    "A task runs exactly while it has a live attempt",
    """SELECT 'task ' || id FROM engine_task task WHERE (state = 'running') <> EXISTS (
           SELECT FROM engine_attempt
           WHERE task_id = task.id AND number = task.attempt AND ended_at IS NULL)""",
)
holds(
    "A run has a queued or running task while it works, and none once at rest",
    """SELECT 'run ' || id FROM engine_run run WHERE state NOT IN ('pausing', 'cancelling')
       AND (state IN ('planning', 'queued', 'running')) <> EXISTS (
           SELECT FROM engine_task WHERE run_id = run.id AND state IN ('queued', 'running'))""",
)
holds(
    "No pending chunk is left with a task that has ended",
    """SELECT 'task ' || id FROM engine_task task WHERE state IN ('succeeded', 'failed', 'moved')
       AND EXISTS (SELECT FROM engine_chunk WHERE task_id = task.id AND finished_at IS NULL)""",
)
