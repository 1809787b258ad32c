"""What settings, methods, bias models and transformations are declared with, and how they are found by name."""
