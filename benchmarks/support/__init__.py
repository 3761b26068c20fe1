"""What the scripts share. Nothing in here is a benchmark."""
