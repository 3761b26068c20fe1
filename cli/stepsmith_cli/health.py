"""`stepsmith health`, for people and for a container's health check."""

import json
import socket

from stepsmith.client import Client
from stepsmith.errors import ServiceError


def check_server(as_json: bool) -> None:
    with Client() as client:
        health = client.health()
    if as_json:
        print(json.dumps(health))
    if health["checks"].get("disk") == "down":
        raise ServiceError("the server's disk is full; delete jobs or datasets to free some room")
    if down := [name for name, state in health["checks"].items() if state != "ok"]:
        raise ServiceError(f"the server cannot reach its {' or its '.join(down)}")
    if not as_json:
        print(f"stepsmith {health['version']} is well; live workers: {health['workers']}")


def check_worker(as_json: bool) -> None:
    from stepsmith_shared.database import OUTAGE, Database, outage_cause
    from stepsmith_shared.settings import read_settings
    from stepsmith_shared.workers import live_workers

    try:
        with Database(read_settings().database_url).read() as connection:
            hosts = [each.worker.host for each in live_workers(connection)]
    except OUTAGE as error:
        raise ServiceError(f"cannot reach the database: {outage_cause(error)}") from None
    if not (count := hosts.count(socket.gethostname())):
        raise ServiceError("this host has no live worker")
    print(json.dumps({"workers": count}) if as_json else f"live workers on this host: {count}")
