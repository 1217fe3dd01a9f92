"""A recipe adds a few statements to a graph, or raises UnsuitableError."""
