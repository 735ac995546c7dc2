"""What every stage builds on: the graph, its sizes, its native run, and errors."""
