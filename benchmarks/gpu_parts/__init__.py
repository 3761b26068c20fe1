"""The parts of `gpu.py`. Each imports one framework, since no host needs to have all three."""
