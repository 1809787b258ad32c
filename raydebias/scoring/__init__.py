"""Runs anyone's trained model on sets, outside a study: the work of `predict` and `evaluate`."""
