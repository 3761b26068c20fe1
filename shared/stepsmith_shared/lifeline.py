"""How a child process learns that its parent wants it to stop, or has died: its stdin closes."""

import os
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any


def child_command(module: str, *arguments: str) -> list[str]:
    return [sys.executable, "-P", "-m", module, *arguments]  # -P: import nothing from the cwd


def without_the_token(environment: Mapping[str, str]) -> dict[str, str]:
    """Only the API checks it, and its children run task families and decode users' files."""
    return {name: value for name, value in environment.items() if name.upper() != "STEPSMITH_TOKEN"}


def start_child(module: str, *arguments: str, **options: Any) -> subprocess.Popen[str]:
    """The child has its own session, so that Ctrl-C cannot kill it before it has saved its work."""
    options["env"] = without_the_token(options.get("env", os.environ))
    return subprocess.Popen(
        child_command(module, *arguments),
        stdin=subprocess.PIPE,
        start_new_session=True,
        encoding="utf-8",
        errors="replace",
        **options,
    )


def ask_to_stop(child: subprocess.Popen[str]) -> None:
    assert child.stdin is not None
    child.stdin.close()


def kill_group(child: subprocess.Popen[str]) -> None:
    """With whatever a task family has started."""
    with suppress(ProcessLookupError):
        os.killpg(child.pid, signal.SIGKILL)


def when_asked_to_stop(action: Callable[[], None]) -> None:
    def wait() -> None:
        while os.read(0, 1):  # a buffered read in a daemon thread would abort Python at exit
            pass
        action()

    threading.Thread(target=wait, name="lifeline", daemon=True).start()
