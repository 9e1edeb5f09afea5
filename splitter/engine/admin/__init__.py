from splitter.engine.admin import configurations, routines, runs, servers  # noqa: F401
