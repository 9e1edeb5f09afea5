import os


def named(kind: str) -> dict[str, str]:
    """Reads the variables LOADSPLITTER_<KIND>_<NAME>, by their lower-case names."""
    prefix = f"LOADSPLITTER_{kind.upper()}_"
    return {
        name.removeprefix(prefix).lower(): value
        for name, value in sorted(os.environ.items())
        if name.startswith(prefix) and value
    }
