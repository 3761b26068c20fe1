"""Meta-training: estimate a gradient for φ, apply it, validate, and keep the best."""
