"""Neural-network layers and losses that do not slide a window."""
