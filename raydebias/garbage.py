"""Python's collector, in a process of our own."""

import gc


def collect_garbage_less_often() -> None:
    """Importing torch and transformers makes a million objects that stay, and a fifth of its time goes on them."""
    gc.set_threshold(200_000, 20, 20)
