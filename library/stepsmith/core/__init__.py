"""What everything else is built on: arrays, randomness, the inner loop and the executor."""
