"""A sweep as the API shows it: its jobs ranked on validation, with means over seeds."""

import json
from collections import Counter, defaultdict
from collections.abc import Sequence
from datetime import datetime
from statistics import fmean, stdev
from typing import Any

from stepsmith.result import Document
from stepsmith.status import Status
from stepsmith_shared.sweeps import Member, Sweep


class Setting(Document):
    """The jobs that differ only in their seed."""

    values: dict[str, Any]
    jobs: list[str]
    succeeded: int
    rank: int | None
    """From 1. `null` until all of its jobs have succeeded, as lucky seeds alone would flatter."""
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
    created_at: datetime
    values: dict[str, list[Any]]
    metric: str
    higher_is_better: bool

    @classmethod
    def of(cls, sweep: Sweep, members: Sequence[Member]) -> "SweepSummary":
        counts = Counter(member.status for member in members)
        state = {"status": _status(counts), "counts": counts}
        return cls.model_validate(vars(sweep) | sweep.request | state)


class SweepDocument(SweepSummary):
    spec: dict[str, Any]
    ranking: list[Setting]
    """The best first."""

    @classmethod
    def of(cls, sweep: Sweep, members: Sequence[Member]) -> "SweepDocument":
        summary = SweepSummary.of(sweep, members)
        ranking = _ranked(members, 1 if summary.higher_is_better else -1)
        return cls(**dict(summary), spec=sweep.request["spec"], ranking=ranking)


class SweepPage(Document):
    items: list[SweepSummary]
    next: str | None


def _status(counts: Counter[Status]) -> Status:
    if counts["queued"] or counts["running"]:
        return "queued" if counts["queued"] == counts.total() else "running"
    return "cancelled" if counts["cancelled"] else "failed" if counts["failed"] else "succeeded"


def _ranked(members: Sequence[Member], sign: int) -> list[Setting]:
    groups: dict[str, list[Member]] = defaultdict(list)
    for member in members:
        groups[json.dumps({k: v for k, v in member.values.items() if k != "seed"})].append(member)
    settings = [_setting(json.loads(values), group, sign) for values, group in groups.items()]
    settings.sort(key=lambda x: (x.succeeded < len(x.jobs), x.mean is None, -sign * (x.mean or 0)))
    for place, setting in enumerate(settings, 1):
        setting.rank = place if setting.succeeded == len(setting.jobs) else None
    return settings


def _setting(values: dict[str, Any], group: Sequence[Member], sign: int) -> Setting:
    scores = [sign * x.merit for x in group if x.status == "succeeded" and x.merit is not None]
    return Setting(
        values=values,
        jobs=[member.id for member in group],
        succeeded=len(scores),
        rank=None,
        mean=fmean(scores) if scores else None,
        deviation=stdev(scores) if len(scores) > 1 else None,
    )
