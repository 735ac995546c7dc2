"""Export what a solver saves, while it trains."""
