"""The `stepsmith` command."""
