from sla.rules.case import ATTEMPTS
from splitter.engine.invariant_registry import holds

holds(
    "An SLA assignment has one event for each that it counts as fired",
    """SELECT key FROM sla_assignment a LEFT JOIN (
           SELECT assignment_id AS id, count(*) FILTER (WHERE type = 'goal') AS goals,
                  count(*) FILTER (WHERE type = 'deadline') AS deadlines,
                  count(*) FILTER (WHERE type = 'late') AS lates
           FROM sla_event GROUP BY 1) fired USING (id)
       CROSS JOIN LATERAL (SELECT
           goal_fired::int - coalesce(goals, 0),
           deadline_fired::int + former_deadlines - coalesce(deadlines, 0),
           lates_fired + former_lates - coalesce(lates, 0)) AS missing (goal, deadline, late)
       WHERE least(missing.goal, missing.deadline, missing.late) < 0
          OR greatest(missing.goal, missing.deadline, missing.late) > 0 AND NOT events_purged""",
)
holds(
    "An SLA assignment's service level exists",
    """SELECT key FROM sla_assignment
       WHERE service_level_id NOT IN (SELECT id FROM sla_servicelevel)""",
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
            CASE WHEN fired_until IS NULL OR deadline > fired_until THEN deadline END,
            next_late) AS due
        WHERE resolved IS NULL AND paused IS NULL AND failures < {ATTEMPTS} AND wake_at
            IS DISTINCT FROM CASE WHEN due IS NOT NULL THEN greatest(due, retry_at) END""",
)
