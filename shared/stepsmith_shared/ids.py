"""The ids of jobs, sweeps, datasets and models."""

import re
import secrets


def new_id() -> str:
    """It starts with a letter, or YAML and spreadsheets would read some as numbers."""
    return secrets.choice("abcdef") + secrets.token_hex(8)[1:]


def could_be_id(text: str) -> bool:
    """Asked before a query, since Postgres answers the NUL character with an error."""
    return bool(re.fullmatch("[0-9a-f]+", text))
