def counted(count: int, noun: str) -> str:
    """Writes a count with its noun, such as “1 row” or “2,500 rows”."""
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"
