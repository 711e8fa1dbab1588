"""`nd.random`."""
