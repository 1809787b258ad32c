"""Finds a shortcut's words in a text, and removes or swaps them."""
