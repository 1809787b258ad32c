"""What to run next, given the spec and the record. The only user of Optuna."""
