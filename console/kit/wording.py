def counted(count: int, noun: str) -> str:
    """Such as “1 row” or “2,500 rows”."""
    return f"{count:,} {noun}{'s' * (count != 1)}"
