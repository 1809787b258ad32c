"""Turns a folder's runs into one table of results, and that table into verdicts, frontiers and other findings."""
