"""Dragon's own calls: the 2019 exporter and workspace, and tracing in 0.3.0."""
