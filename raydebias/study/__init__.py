"""Runs a study, from its file to its report. Start reading at `launch` in launch.py."""
