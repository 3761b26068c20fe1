"""Which systems can run the service."""

import sys

from stepsmith_shared.errors import SetupError


def refuse_windows(command: str) -> None:
    """Call this before importing the service, which needs process groups and resource limits."""
    if sys.platform == "win32":
        raise SetupError(
            f"`stepsmith {command}` needs Linux or macOS; on Windows, run it inside WSL "
            "(`wsl --install` sets that up)"
        )
