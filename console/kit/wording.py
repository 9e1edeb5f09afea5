def counted(count: int, noun: str) -> str:
    """Writes a count with its noun, such as “1 row” or “2,500 rows”."""
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def readable(value: object) -> str:
    """Writes a stored value for a reader: a list as lines, and a table as “name: value” lines."""
    if isinstance(value, bool):
        return "Yes" if value else "No"
    if isinstance(value, dict):
        return "\n".join(f"{name}: {_on_one_line(each)}" for name, each in value.items())
    if isinstance(value, list | tuple):
        return "\n".join(map(_on_one_line, value))
    return "" if value is None else str(value)


def _on_one_line(value: object) -> str:
    text = readable(value)
    return text.replace("\n", "; ") if isinstance(value, dict | list | tuple) else text
