"""The API's documents, for people."""

import json
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from stepsmith.ingest.report import report_skipped
from stepsmith_cli.terminal import duration, print_table, say, warn

if TYPE_CHECKING:
    from stepsmith.client.documents import Dataset, DatasetSummary, Job, Sweep, Worker


def print_id(document: Mapping[str, Any]) -> None:
    print(document["id"], flush=True)
    if needs := document.get("waiting_for"):
        warn(f"No live worker can run it yet: it needs {needs}.")


def print_upload(dataset: "Dataset") -> None:
    report_skipped(dataset["skipped"], warn)
    warn(f"{dataset['examples']} images of {dataset['classes']} classes")
    for part, facts in dataset["splits"].items():
        warn(f"  {part}: {facts['examples']} images of {facts['classes']} classes")
    if not dataset["unseen_classes"]:
        warn("The parts share classes, so a result will be about other examples of these classes.")
    print_id(dataset)


def time_left(job: "Job") -> str:
    return f"{duration(job['seconds_left'])} left" if job["seconds_left"] else ""


def print_jobs(jobs: Sequence["Job"]) -> None:
    def row(job: "Job") -> list[str]:
        remark = job["error"]["code"] if job["error"] else time_left(job)
        remark = f"needs {job['waiting_for']}" if job["waiting_for"] else remark
        steps = f"{job['step']}/{job['spec']['outer']['steps']}"
        return [job["id"], job["status"], steps, remark, job["name"]]

    print_table(["id", "status", "step", "", "name"], map(row, jobs))


def print_datasets(datasets: Sequence["DatasetSummary"]) -> None:
    rows = ([x["id"], x["classes"], x["examples"], x["name"]] for x in datasets)
    print_table(["id", "classes", "images", "name"], rows)


def print_workers(workers: Sequence["Worker"]) -> None:
    def row(worker: "Worker") -> list[object]:
        device = f"GPU {worker['gpu']}" if worker["gpu"] else "CPU"
        return [worker["id"], worker["host"], device, worker["threads"], worker["job_id"] or "idle"]

    print_table(["id", "host", "device", "threads", "job"], map(row, workers))


def print_ranking(sweep: "Sweep") -> None:
    say(f"{sweep['metric'].replace('_', ' ').capitalize()} on validation, as means over seeds:")
    paths = [path for path in sweep["values"] if path != "seed"]
    rows = [
        [
            each["rank"] or "-",
            *(json.dumps(each["values"][path], ensure_ascii=False).strip('"') for path in paths),
            " ± ".join(f"{x:.4g}" for x in (each["mean"], each["deviation"]) if x is not None),
            f"{each['succeeded']}/{len(each['jobs'])}",
            " ".join(each["jobs"]),
        ]
        for each in sweep["ranking"]
    ]
    print_table(["rank", *paths, "mean", "seeds", "jobs"], rows)
