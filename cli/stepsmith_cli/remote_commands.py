"""The commands that call a server. stdout has only what a script would take."""

import json
from collections.abc import Callable
from itertools import islice
from pathlib import Path
from typing import Annotated, Any

import typer

import stepsmith
from stepsmith.core import paths
from stepsmith.errors import ServiceError
from stepsmith.formats.status import Status
from stepsmith_cli import listings, options
from stepsmith_cli.options import AsJson, Changes, Dataset, ResultFile, SameNames, Spec
from stepsmith_cli.terminal import byte_progress, load_tensorflow_quietly, printable, warn

JobId = Annotated[str, typer.Argument(metavar="JOB")]
AnyId = Annotated[str, typer.Argument(metavar="JOB_OR_SWEEP")]
Wait = Annotated[bool, typer.Option("--wait", help="Show progress, then the result.")]
Download = Annotated[Path | None, typer.Option(dir_okay=False, help="Wait, and save φ here.")]

_MODEL_SUFFIXES = (".keras", ".h5")
"""An HDF5 model is refused, with advice on how to convert it."""


def upload(
    path: Annotated[
        Path,
        typer.Argument(
            help="A CSV, TSV, Parquet, npz or .keras file, or a folder or archive of images."
        ),
    ],
    name: Annotated[str | None, typer.Option(help="By default, the name of PATH.")] = None,
    seed: Annotated[int, typer.Option(help="Decides the split of images.")] = 0,
    folders: SameNames = None,
    decimal: options.Decimal = None,
    dates: options.Dates = None,
    text: options.Text = None,
    delimiter: options.Delimiter = None,
    skip_rows: options.SkipRows = None,
    encoding: options.Encoding = None,
    weights: Annotated[bool, typer.Option(help="Whether to send a model's weights too.")] = True,
    as_json: AsJson = False,
) -> None:
    """Send a table, labelled images or a Keras model, and print its id."""
    if path.suffix.lower() in _MODEL_SUFFIXES:
        load_tensorflow_quietly()
        with stepsmith.Client() as client, byte_progress("sending", "checking") as show:
            model = client.upload_model(path, name, weights=weights, on_progress=show)
        _show(model, as_json, listings.print_model)
        return
    reading = dict(options.for_reading(decimal, dates, text, delimiter, skip_rows, encoding))
    with stepsmith.Client() as client, byte_progress("sending", "reading") as show:
        dataset = client.upload(
            path, name, seed=seed, folders=folders, table_options=reading, on_progress=show
        )
    _show(dataset, as_json, listings.print_upload)


def submit(
    spec: Spec = None,
    dataset: Dataset = None,
    model: options.Model = None,
    target: options.Target = None,
    group: options.Group = None,
    order: options.Order = None,
    shots: options.Shots = None,
    changes: Changes = None,
    wait: Wait = False,
    download: Download = None,
    as_json: AsJson = False,
) -> None:
    """Queue a job, and print its id."""
    from stepsmith_cli.specs import spec_from
    from stepsmith_cli.watching import watch_job

    with stepsmith.Client() as client:
        job = client.submit(
            spec_from(
                spec,
                dataset,
                changes or [],
                options.task_fields(target, group, order, shots),
                model,
            )
        )
        if not (as_json and (wait or download)):
            _show(job, as_json, listings.print_id)
        if wait or download:
            watch_job(client, job, download, as_json)


def sweep(
    over: Annotated[
        list[str], typer.Option(metavar="FIELD=A,B", help="Such as seed=0,1,2. Can be repeated.")
    ],
    spec: Spec = None,
    dataset: Dataset = None,
    model: options.Model = None,
    target: options.Target = None,
    group: options.Group = None,
    order: options.Order = None,
    shots: options.Shots = None,
    changes: Changes = None,
    wait: Wait = False,
    as_json: AsJson = False,
) -> None:
    """Queue a job for each combination of values, and print the sweep's id."""
    from stepsmith_cli.specs import lists_from, spec_from
    from stepsmith_cli.watching import watch_sweep

    given = spec_from(
        spec, dataset, changes or [], options.task_fields(target, group, order, shots), model
    )
    with stepsmith.Client() as client:
        made = client.submit_sweep(given, lists_from(over), given.get("name", ""))
        if not (as_json and wait):
            _show(made, as_json, listings.print_id)
        if wait:
            watch_sweep(client, made, as_json)


def jobs(
    status: Status | None = None,
    sweep: Annotated[str | None, typer.Option(help="Only this sweep's.")] = None,
    search: Annotated[str | None, typer.Option(help="A part of the name.")] = None,
    limit: Annotated[int, typer.Option(min=1)] = 20,
    as_json: AsJson = False,
) -> None:
    """List jobs, the newest first."""
    with stepsmith.Client() as client:
        found = list(islice(client.jobs(status, sweep=sweep, search=search), limit))
    _show(found, as_json, listings.print_jobs)


def watch(name: AnyId, download: Download = None, as_json: AsJson = False) -> None:
    """Follow a job or a sweep to its end. The exit status is 1 unless it succeeds."""
    from stepsmith_cli.watching import watch_job, watch_sweep

    with stepsmith.Client() as client:
        if download or not _is_sweep(client, name):
            watch_job(client, client.job(name), download, as_json)
        else:
            watch_sweep(client, client.sweep(name), as_json)


def download(
    job: JobId,
    out: Annotated[
        Path | None, typer.Option(dir_okay=False, help="Save φ. By default, as JOB.safetensors.")
    ] = None,
    result: ResultFile = None,
    csv: Annotated[Path | None, typer.Option(dir_okay=False, help="Save the curves.")] = None,
    tensorboard: Annotated[
        Path | None, typer.Option(file_okay=False, help="Save the curves in this log folder.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Save a job's φ, or its result or curves, and print the paths."""
    saved = {}
    with stepsmith.Client() as client:
        if out or not (result or csv or tensorboard):
            target = out or f"{client.job(job)['id']}.safetensors"
            with byte_progress("downloading") as show:
                saved["weights"] = str(client.download(job, target, on_progress=show))
        if result:
            paths.write_whole(result, client.result(job).model_dump_json(indent=2).encode())
            saved["result"] = str(result)
        if csv:
            saved["csv"] = str(client.export_csv(job, csv))
        if tensorboard:
            saved["tensorboard"] = str(client.export_tensorboard(job, tensorboard))
    _show(saved, as_json, lambda _: print(*saved.values(), sep="\n"))


def logs(job: JobId) -> None:
    """Print a job's log."""
    with stepsmith.Client() as client:
        for line in client.logs(job).splitlines():
            print(printable(line))


def cancel(name: AnyId, as_json: AsJson = False) -> None:
    """Stop a job, or all of a sweep's. A job keeps its checkpoint."""
    with stepsmith.Client() as client:
        stopped = client.cancel_sweep(name) if _is_sweep(client, name) else client.cancel(name)
    state = "stopping" if stopped["status"] == "running" else stopped["status"]
    _show(stopped, as_json, lambda _: print(f"{name} is {state}"))


def resume(name: AnyId, as_json: AsJson = False) -> None:
    """Queue a cancelled or failed job again, or a sweep's. Each goes on from its checkpoint."""
    with stepsmith.Client() as client:
        resumed = client.resume_sweep(name) if _is_sweep(client, name) else client.resume(name)
    _show(resumed, as_json, lambda now: print(f"{name} is {now['status']}"))


def delete(name: Annotated[str, typer.Argument(metavar="ID")]) -> None:
    """Remove an ended job or sweep with all its files, or an uploaded dataset or model."""
    with stepsmith.Client() as client:
        # Looked up first: a repeated delete takes "not found" for success.
        if _is_found(client.job, name):
            client.delete(name)
        elif _is_sweep(client, name):
            client.delete_sweep(name)
        elif _is_found(client.model, name):
            client.delete_model(name)
        elif any(each["id"] == name for each in client.datasets()):
            client.delete_dataset(name)
        else:
            raise ServiceError(f"there is no job, sweep, dataset or model {name[:64]!r}")
    warn(f"{name} is deleted")


def datasets(as_json: AsJson = False) -> None:
    """List the built-in and the uploaded datasets."""
    with stepsmith.Client() as client:
        _show(list(client.datasets()), as_json, listings.print_datasets)


def models(as_json: AsJson = False) -> None:
    """List the uploaded Keras models."""
    with stepsmith.Client() as client:
        _show(list(client.models()), as_json, listings.print_models)


def workers(as_json: AsJson = False) -> None:
    """List the live workers, and what each runs."""
    with stepsmith.Client() as client:
        _show(client.workers(), as_json, listings.print_workers)


COMMANDS = [
    upload,
    submit,
    sweep,
    jobs,
    watch,
    download,
    logs,
    cancel,
    resume,
    delete,
    datasets,
    models,
    workers,
]


def _show(document: Any, as_json: bool, for_people: Callable[[Any], None]) -> None:
    if as_json:
        print(json.dumps(document))
    else:
        for_people(document)


def _is_sweep(client: "stepsmith.Client", name: str) -> bool:
    return _is_found(client.sweep, name)


def _is_found(call: Callable[[str], object], name: str) -> bool:
    try:
        call(name)
    except ServiceError as error:
        if error.status == 404:
            return False
        raise
    return True
