"""The text by which a job is found.

It is folded here and stored, because SQLite knows the case of ASCII letters only, and what Postgres
knows depends on its locale.
"""

import unicodedata
from typing import Any


def folded(text: str) -> str:
    """The same for every case and every Unicode form of a text."""
    return unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", text).casefold())


def search_text_of(spec: dict[str, Any]) -> str:
    task = spec["task"]
    columns = filter(None, [task.get("target"), task.get("group")])
    return folded("\n".join([spec["name"], task["kind"], *columns]))
