"""The HTML report: one page, for a folder or for one model."""
