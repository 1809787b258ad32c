"""The study file: its fields, profiles and overrides, the settings that it reaches, and the one that `init` writes."""
