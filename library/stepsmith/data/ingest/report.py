"""What people are told of the files that were left out."""

from collections.abc import Callable, Mapping, Sequence

_SHOWN = 20


def report_skipped(skipped: Sequence[Mapping[str, str]], warn: Callable[[str], None]) -> None:
    for each in skipped[:_SHOWN]:
        warn(f"Skipped {each['path']!r}: it {each['reason']}")
    if len(skipped) > _SHOWN:
        warn(f"Skipped {len(skipped)} files in all")
