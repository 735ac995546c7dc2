"""The script that runs a model in its real framework, and the process that it runs in."""
