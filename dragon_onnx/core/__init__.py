"""What every stage builds on: the graph, its sizes, its reference run, and errors."""
