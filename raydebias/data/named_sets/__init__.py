"""The data sets that a study can name, such as snli/train."""
