"""What is stored and sent: weights, checkpoints and results, with their upgrades."""
