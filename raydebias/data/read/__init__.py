"""Reads a user's file, in any supported format, into columns of text."""
