"""What it takes to use an update rule as a Keras or a PyTorch optimizer."""
