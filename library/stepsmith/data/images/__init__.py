"""Images: their datasets, their copies, and the one path to a network's input."""
