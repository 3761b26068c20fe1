"""From a user's folder, archive or arrays to a dataset file."""
