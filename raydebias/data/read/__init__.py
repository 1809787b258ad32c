"""Reads a user's file into columns of text."""
