"""Reads Hugging Face checkpoints, applies the options of a study to them, and checks that they behave."""
