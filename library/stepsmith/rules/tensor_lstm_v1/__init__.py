"""The rule that 0.1.0 called `tensor_lstm`. Stored files need its steps, so they never change."""
