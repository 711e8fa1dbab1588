"""`nd.linalg`."""
