from splitter.engine.invariant_registry import holds

holds(
    "A person's load is the number of their assignments",
    """SELECT key FROM assignment_person person
       WHERE (SELECT coalesce(sum(amount), 0) FROM assignment_load WHERE person_id = person.id)
          <> (SELECT count(*) FROM assignment_assignment WHERE person_id = person.id)""",
)
