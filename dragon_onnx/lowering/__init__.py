"""From a source's steps to a graph of operators, whatever its format."""
