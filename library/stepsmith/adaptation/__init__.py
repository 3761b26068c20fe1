"""What the task kinds that learn a start have in common."""
