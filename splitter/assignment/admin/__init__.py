from splitter.assignment.admin import assignments, object_types, people, rules  # noqa: F401
