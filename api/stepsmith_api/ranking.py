"""A sweep as the API shows it: its jobs ranked on validation, with means over seeds."""

import json
from collections import Counter, defaultdict
from collections.abc import Sequence
from datetime import datetime
from statistics import fmean, stdev
from typing import Any

from stepsmith.formats.result import Document
from stepsmith.formats.status import Status
from stepsmith.jobs.task_key import task_key
from stepsmith_shared.sweeps import Member, Sweep, Tally


class Setting(Document):
    """The jobs that differ only in their seed."""

    values: dict[str, Any]
    task_key: str | None
    """Only settings with the same key are ranked together. `null` if nothing is left to tell."""
    jobs: list[str]
    """Those that have not been deleted."""
    deleted: int
    """How many have been. They still count in every other field."""
    succeeded: int
    rank: int | None
    """From 1 for each task. `null` until all its jobs have succeeded, as lucky seeds flatter."""
    mean: float | None
    """Of the validation scores of the jobs that have succeeded."""
    deviation: float | None
    """Their standard deviation, if there are several."""


class SweepSummary(Document):
    id: str
    name: str
    status: Status
    """`failed` or `cancelled` if any job is, once all have ended."""
    counts: dict[Status, int]
    """Deleted jobs count too, with the status that they had."""
    deleted: int
    created_at: datetime
    values: dict[str, list[Any]]
    metric: str
    higher_is_better: bool

    @classmethod
    def of(cls, sweep: Sweep, tally: Tally) -> "SweepSummary":
        state = {"status": _status(tally.counts), **tally._asdict()}
        return cls.model_validate(vars(sweep) | sweep.request | state)


class SweepDocument(SweepSummary):
    spec: dict[str, Any]
    ranking: list[Setting]
    """Task by task, and the best first within each."""

    @classmethod
    def ranked(cls, sweep: Sweep, members: Sequence[Member]) -> "SweepDocument":
        counts = Counter(member.status for member in members)
        summary = SweepSummary.of(sweep, Tally(counts, sum(x.id is None for x in members)))
        ranking = _ranking(members, summary)
        return cls(**dict(summary), spec=sweep.request["spec"], ranking=ranking)


class SweepPage(Document):
    items: list[SweepSummary]
    next: str | None


def _status(counts: Counter[Status]) -> Status:
    if counts["queued"] or counts["running"]:
        return "queued" if counts["queued"] == counts.total() else "running"
    return "cancelled" if counts["cancelled"] else "failed" if counts["failed"] else "succeeded"


def _ranking(members: Sequence[Member], sweep: SweepSummary) -> list[Setting]:
    sign = 1 if sweep.higher_is_better else -1
    groups: dict[str, list[Member]] = defaultdict(list)
    for member in members:
        groups[json.dumps({k: v for k, v in member.values.items() if k != "seed"})].append(member)
    tasks: dict[str | None, list[Setting]] = defaultdict(list)
    for values, group in groups.items():
        setting = _setting(json.loads(values), group, sweep.values.get("seed"), sign)
        tasks[setting.task_key].append(setting)
    for settings in tasks.values():
        settings.sort(key=lambda x: (not _is_complete(x), x.mean is None, -sign * (x.mean or 0)))
        for place, setting in enumerate(filter(_is_complete, settings), 1):
            setting.rank = place
    return [setting for settings in tasks.values() for setting in settings]


def _is_complete(setting: Setting) -> bool:
    return setting.succeeded == len(setting.jobs) + setting.deleted


def _setting(
    values: dict[str, Any], group: Sequence[Member], seeds: Sequence[int] | None, sign: int
) -> Setting:
    scores = [sign * x.merit for x in group if x.status == "succeeded" and x.merit is not None]
    present = [member.id for member in group if member.id]
    return Setting(
        values=values,
        task_key=next((task_key(x.spec, seeds) for x in group if x.spec), None),
        jobs=present,
        deleted=len(group) - len(present),
        succeeded=len(scores),
        rank=None,
        mean=fmean(scores) if scores else None,
        deviation=stdev(scores) if len(scores) > 1 else None,
    )
