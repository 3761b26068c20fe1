"""What a spec can name, and what φ has already seen of it."""
