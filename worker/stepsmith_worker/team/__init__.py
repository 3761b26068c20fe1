"""One job on several workers. The one that holds its lease leads, and the others help."""
