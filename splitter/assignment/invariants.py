from splitter.engine.invariant_registry import holds

holds(
    "A person's load is the number of their assignments",
    """SELECT key FROM assignment_person person
       WHERE (SELECT coalesce(sum(amount), 0) FROM assignment_load WHERE person_id = person.id)
          <> (SELECT count(*) FROM assignment_assignment WHERE person_id = person.id)""",
)
holds(
    "Every assignment has its record and its person",
    """SELECT seat.id FROM assignment_assignment seat
       WHERE NOT EXISTS (SELECT FROM records_record WHERE id = seat.record_id)
          OR NOT EXISTS (SELECT FROM assignment_person WHERE id = seat.person_id)""",
)
