"""Labelled rows: how they are read, named, cut, edited and generated."""
