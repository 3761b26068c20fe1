"""The development suite: plain Keras models on which the rule of `tensor_lstm` is designed."""
