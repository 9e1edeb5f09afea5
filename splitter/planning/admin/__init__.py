from splitter.planning.admin import providers, sequences  # noqa: F401
