"""A count with its noun, for messages and the report."""


def counted(count: float, noun: str) -> str:
    """Writes “1 run” or “1,200 runs”. The noun's plural must end in a plain s."""
    number = f"{count:,.0f}" if count == round(count) else f"{count:g}"
    return f"{number} {noun}" if count == 1 else f"{number} {noun}s"
