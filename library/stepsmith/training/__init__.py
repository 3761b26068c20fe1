"""Meta-training and evaluation, for any task kind."""
