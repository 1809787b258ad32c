"""Conducts a study: from its file through the plan and its execution to the record, the report and MLflow."""
