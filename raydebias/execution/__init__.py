"""Runs jobs: in this process, or with Ray Tune and Ray Train. The only user of Ray."""
