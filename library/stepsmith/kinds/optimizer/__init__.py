"""Learn an update rule that trains any network."""
