"""Finds the shortcuts in a data set, what a model makes of them, and what an edit of one leaves behind."""
