"""Tables: how they are read, stored, and turned into a network's inputs."""
