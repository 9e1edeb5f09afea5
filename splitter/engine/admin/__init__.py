from splitter.engine.admin import configurations, runs, servers  # noqa: F401
