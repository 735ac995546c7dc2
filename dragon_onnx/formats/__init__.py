"""Readers and writers of containers: protobuf's two encodings, and the files that hold weights."""
