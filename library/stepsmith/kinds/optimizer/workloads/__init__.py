"""What an optimizer is trained on: a model, its loss and its data."""
