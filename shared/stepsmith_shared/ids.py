"""The ids of jobs and datasets."""

import re
import secrets


def new_id() -> str:
    return secrets.token_hex(8)


def could_be_id(text: str) -> bool:
    """Asked before a query, since Postgres answers the NUL character with an error."""
    return bool(re.fullmatch("[0-9a-f]+", text))
