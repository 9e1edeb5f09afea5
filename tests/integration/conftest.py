def pytest_terminal_summary(terminalreporter):
    """Ends with what could not be checked, since a skip is easily taken for a pass."""
    skipped = {
        (report.location[0], report.longrepr[2].removeprefix("Skipped: "))
        for report in terminalreporter.stats.get("skipped", [])
        if report.location[0].startswith("tests/integration")
    }
    if skipped:
        terminalreporter.section("NOT CHECKED on this machine", yellow=True)
        for file, reason in sorted(skipped):
            terminalreporter.line(f"{file}: {reason}")
