"""The user's own Keras model, as data. Only `building` and `conversion` import Keras."""
