"""The `stepsmith` command. Each command imports what it needs as it runs, so `--help` is quick."""

import os
import sys

import typer

from stepsmith.errors import StepsmithError
from stepsmith_cli import local_commands, remote_commands, service_commands
from stepsmith_cli.terminal import warn

app = typer.Typer(
    help="Meta-train an update rule, and see whether it beats tuned classic optimizers.",
    add_completion=False,
    pretty_exceptions_enable=False,
)
for _panel, _module in {
    "On this machine, with no server": local_commands,
    "With the server at STEPSMITH_URL": remote_commands,
    "Running the service": service_commands,
}.items():
    for _command in _module.COMMANDS:
        app.command(rich_help_panel=_panel)(_command)


def main() -> None:
    try:
        sys.exit(app(sys.argv[1:] or ["--help"], standalone_mode=False))
    except typer.TyperException as error:
        status, cause = error.exit_code, error.format_message()
    except StepsmithError as error:
        status, cause = 1, str(error)
    except OSError as error:
        status, cause = 1, f"{error.filename}: {error.strerror}" if error.filename else str(error)
    except Exception as error:
        if os.environ.get("STEPSMITH_DEBUG"):
            raise
        first_line = str(error).strip().partition("\n")[0]
        status, cause = 1, f"{type(error).__name__}: {first_line} (STEPSMITH_DEBUG=1 shows where)"
    warn(f"stepsmith: {cause}")
    sys.exit(status)
