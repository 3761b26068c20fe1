"""The service's benchmarks. From the repository's root: `python -m benchmarks.team.NAME`."""
