"""A study's folder. It is the truth: every table, report and database is made from it."""
