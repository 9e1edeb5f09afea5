from sla.rules.case import ATTEMPTS
from splitter.engine.invariant_registry import holds

holds(
    "An SLA assignment has one event for each that it counts as fired",
    """SELECT key FROM sla_assignment a LEFT JOIN (
           SELECT assignment_id AS id, count(*) FILTER (WHERE type = 'goal') AS goals,
                  count(*) FILTER (WHERE type = 'deadline') AS deadlines,
                  count(*) FILTER (WHERE type = 'late') AS lates
           FROM sla_event GROUP BY 1) fired USING (id)
       WHERE CASE WHEN events_purged THEN resolved IS NULL OR goals IS NOT NULL
             ELSE (goal_fired::int, deadline_fired::int, lates_fired)
               <> (coalesce(goals, 0), coalesce(deadlines, 0), coalesce(lates, 0)) END""",
)
holds(
    "An SLA assignment's urgency is what its last event left",
    """SELECT key FROM sla_assignment a
       WHERE NOT events_purged AND urgency <> (
           SELECT coalesce(max(urgency), 10) FROM sla_event WHERE assignment_id = a.id)""",
)
holds(
    "The agent will take up each running SLA assignment when its next event is due",
    f"""SELECT key FROM sla_assignment, least(
            CASE WHEN NOT goal_fired THEN goal END,
            CASE WHEN NOT deadline_fired THEN deadline END, next_late) AS due
        WHERE resolved IS NULL AND paused IS NULL AND failures < {ATTEMPTS} AND wake_at
            IS DISTINCT FROM CASE WHEN due IS NOT NULL THEN greatest(due, retry_at) END""",
)
