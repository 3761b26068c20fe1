"""An optimizer for the user's own Keras model, on their table or images."""
