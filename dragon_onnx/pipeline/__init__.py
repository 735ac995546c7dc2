"""The export pipeline: its options, its result, and its stages."""
