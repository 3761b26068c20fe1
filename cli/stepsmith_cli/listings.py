"""The API's documents, for people."""

import json
from collections.abc import Mapping, Sequence
from itertools import groupby
from typing import TYPE_CHECKING, Any

from stepsmith.core.progress import time_left
from stepsmith.data.ingest.report import report_skipped
from stepsmith_cli.terminal import print_table, say, warn

if TYPE_CHECKING:
    from stepsmith.client.documents import (
        Dataset,
        DatasetSummary,
        Job,
        Model,
        ModelSummary,
        Setting,
        Sweep,
        Worker,
    )


def print_id(document: Mapping[str, Any]) -> None:
    print(document["id"], flush=True)
    if reason := document.get("waiting_for"):
        warn(f"The job is waiting for {reason}.")


def print_upload(dataset: "Dataset") -> None:
    (_describe_table if dataset["kind"] == "table" else _describe_images)(dataset)
    print_id(dataset)


def _describe_table(table: "Dataset") -> None:
    warn(_size(table))
    for column in table["columns"]:
        kind = f"array {column['shape']}" if column["shape"] else column["type"]
        empty = f", {column['missing']:,} empty" if column["missing"] else ""
        warn(f"  {column['name']}: {kind}, {column['distinct']:,} different{empty}")
    for note in table["notes"]:
        warn(note)


def _size(dataset: "DatasetSummary") -> str:
    if dataset["kind"] == "table":
        return f"{dataset['rows']} rows of {len(dataset['columns'])} columns"
    return f"{dataset['examples']} images of {dataset['classes']} classes"


def _describe_images(dataset: "Dataset") -> None:
    report_skipped(dataset["skipped"], warn)
    warn(_size(dataset))
    for part, facts in dataset["splits"].items():
        warn(f"  {part}: {facts['examples']} images of {facts['classes']} classes")
    if not dataset["unseen_classes"]:
        warn("The parts share classes, so a result will be about other examples of these classes.")


def _percent_done(job: "Job") -> str:
    shares = {
        "computing_features": job["features_progress"],
        "evaluating": job["evaluation_progress"],
    }
    return f"{int(100 * (shares[phase] or 0))}% done" if (phase := job["phase"]) in shares else ""


def activity(job: "Job") -> str:
    """What a queued or running job is doing, where its status does not say it all."""
    if job["waiting_for"]:
        return f"waiting for {job['waiting_for']}"
    return "stopping" if job["cancel_requested"] else (job["phase"] or "").replace("_", " ")


def print_jobs(jobs: Sequence["Job"]) -> None:
    def row(job: "Job") -> list[str]:
        remarks = [activity(job), _percent_done(job), time_left(job["seconds_left"])]
        doing = ", ".join(filter(None, remarks))
        steps = f"{job['step']}/{job['spec']['outer']['steps']}"
        remark = job["error"]["code"] if job["error"] else doing
        return [job["id"], job["status"], steps, remark, job["name"]]

    print_table(["id", "status", "step", "", "name"], map(row, jobs))


def print_datasets(datasets: Sequence["DatasetSummary"]) -> None:
    rows = ([x["id"], x["kind"], _size(x), x["name"]] for x in datasets)
    print_table(["id", "kind", "size", "name"], rows)


def print_model(model: "Model") -> None:
    warn(f"{_model_size(model)}, {'with' if model['has_weights'] else 'without'} weights")
    for each in model["inputs"] or []:
        warn(f"  input {each['name']}: {each['dtype']} {each['shape']}")
    if model["inputs"]:
        warn(f"  output: {model['output_shape']}")
    else:
        warn("Its input takes the shape of each job's data.")
    print_id(model)


def print_models(models: Sequence["ModelSummary"]) -> None:
    rows = (
        [x["id"], _model_size(x), "yes" if x["has_weights"] else "no", x["name"]] for x in models
    )
    print_table(["id", "size", "weights", "name"], rows)


def _model_size(model: "ModelSummary") -> str:
    count = model["parameters"]
    return f"{model['layers']} layers" + ("" if count is None else f" and {count:,} parameters")


def print_workers(workers: Sequence["Worker"]) -> None:
    def row(worker: "Worker") -> list[object]:
        device = f"GPU {worker['gpu']}" if worker["gpu"] else "CPU"
        helped = worker["helps_job_id"]
        job = worker["job_id"] or (f"helps {helped}" if helped else "idle")
        return [worker["id"], worker["host"], device, worker["threads"], job]

    print_table(["id", "host", "device", "threads", "job"], map(row, workers))


def print_ranking(sweep: "Sweep") -> None:
    say(f"{sweep['metric'].replace('_', ' ').capitalize()} on validation, as means over seeds:")
    paths = [path for path in sweep["values"] if path != "seed"]
    tasks = [list(group) for _, group in groupby(sweep["ranking"], lambda x: x["task_key"])]
    for number, settings in enumerate(tasks, 1):
        if len(tasks) > 1:
            say(f"\nTask {number} of {len(tasks)}, whose scores compare only with each other:")
        rows = (_setting_row(each, paths) for each in settings)
        print_table(["rank", *paths, "mean", "seeds", "jobs"], rows)


def _setting_row(setting: "Setting", paths: Sequence[str]) -> list[object]:
    jobs, deleted = setting["jobs"], setting["deleted"]
    return [
        setting["rank"] or "-",
        *(json.dumps(setting["values"][path], ensure_ascii=False).strip('"') for path in paths),
        " ± ".join(f"{x:.4g}" for x in (setting["mean"], setting["deviation"]) if x is not None),
        f"{setting['succeeded']}/{len(jobs) + deleted}",
        " ".join([*jobs, f"({deleted} deleted)"] if deleted else jobs),
    ]
