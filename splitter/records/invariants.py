from splitter.engine.invariant_registry import holds

holds(
    "Every record has an object type",
    """SELECT key FROM records_record
       WHERE NOT EXISTS (SELECT FROM records_objecttype WHERE id = object_type_id)""",
)
