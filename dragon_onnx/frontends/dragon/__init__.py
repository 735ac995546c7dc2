"""Dragon's GraphDefs, of the 2019 generation and of 0.3.0. Each has its own operator table."""
