"""The HTTP API. It never imports TensorFlow."""
