"""Matrix products, dense and sparse, and linear algebra."""
