"""Writing files safely: whole or not at all, with checksums, and never over a user's own."""
