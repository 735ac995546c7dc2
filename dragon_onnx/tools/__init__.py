"""The calls besides `convert`: inspecting, comparing, cutting, upgrading and surgery."""
