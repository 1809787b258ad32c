"""Forward passes that give the stock results with less work, and the kernels and caches that they use."""
