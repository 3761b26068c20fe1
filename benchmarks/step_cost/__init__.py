"""The same models in Keras and in PyTorch, for `optimizer_cost.py`."""
