"""The page, figures and tables made from a table of results."""
