"""What several commands share: their options, their output, and the reading of the sets that they name."""
