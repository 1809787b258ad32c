"""The exception that users see, and helpers that word it."""

import difflib
from collections.abc import Collection


class RaydebiasError(Exception):
    """A fault that the user can mend. The message says how."""


def require(condition: object, message: str) -> None:
    if not condition:
        raise RaydebiasError(message)


def unknown(kind: str, name: str, valid: Collection[str]) -> RaydebiasError:
    """Returns the error for a name that is not among the valid ones, with the nearest as a hint."""
    nearest = difflib.get_close_matches(name.lower(), list(valid), n=1, cutoff=0.5)
    hint = f" Did you mean {nearest[0]!r}?" if nearest else ""
    return RaydebiasError(f"Unknown {kind} {name!r}.{hint} Choose from: {', '.join(valid) or 'nothing'}.")


def cause_of(error: BaseException) -> str:
    """Describes an exception in one line, for a table or a message."""
    text = " ".join(str(error).split())[:500]
    return text if isinstance(error, RaydebiasError) else f"{type(error).__name__}: {text}"


def is_out_of_memory(error: BaseException) -> bool:
    """torch has a class for running out of memory only on a GPU, and cuBLAS and cuDNN each word it differently."""
    if isinstance(error, MemoryError) or type(error).__name__ == "OutOfMemoryError":
        return True
    signs = ("out of memory", "can't allocate memory", "_status_alloc_failed", "allocation_failed")
    return isinstance(error, RuntimeError) and any(sign in str(error).lower() for sign in signs)
