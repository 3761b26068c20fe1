"""PyTorch models on which optimizers are compared. None of them is used in meta-training."""
