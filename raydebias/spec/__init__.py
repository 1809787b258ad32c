"""The study file: its fields, profiles and overrides, and the template that `init` writes."""
