"""From what a user wrote to a run. This is where a spec meets the table of kinds."""
