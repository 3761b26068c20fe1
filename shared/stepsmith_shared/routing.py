"""Which workers can run a job. A route is a device, and after a dot any task family it needs."""

from collections.abc import Iterable
from typing import Any, Literal, TypeAlias

Device: TypeAlias = Literal["cpu", "gpu"]


def route_of(spec: dict[str, Any]) -> str:
    return _route(spec["device"], spec["task"].get("family"))


def routes_of(device: Device, families: Iterable[str]) -> set[str]:
    """Those that a worker takes."""
    return {_route(wanted, family) for family in (None, *families) for wanted in ("auto", device)}


def on_device(device: Device, route: str) -> str:
    return _route(device, route.partition(".")[2])


def needs_of(route: str, *, free: bool = False) -> str:
    device, _, family = route.partition(".")
    noun = {"auto": "worker", "cpu": "CPU worker", "gpu": "GPU worker"}[device]
    worker = f"a free {noun}" if free else f"a {noun}"
    return f"{worker} with the task family {family} installed" if family else worker


def _route(device: str, family: str | None) -> str:
    return f"{device}.{family}" if family else device
