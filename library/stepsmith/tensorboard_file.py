"""Curves as a TensorBoard event file."""

import time
from pathlib import Path

from stepsmith.runtime import tf
from stepsmith.series import Curves


def write_events(curves: Curves, folder: Path) -> Path:
    """It has one name, so that exporting again replaces it and doubles no point."""
    folder.mkdir(parents=True, exist_ok=True)
    path, v1, now = folder / "events.out.tfevents.stepsmith", tf.compat.v1, time.time()
    points = sorted(
        (int(step), name, value)
        for name, series in curves.items()
        for step, value in zip(series["steps"], series["values"], strict=True)
    )
    with tf.io.TFRecordWriter(str(path.absolute())) as file:
        file.write(v1.Event(wall_time=now, file_version="brain.Event:2").SerializeToString())
        for step, name, value in points:
            summary = v1.Summary(value=[v1.Summary.Value(tag=name, simple_value=value)])
            file.write(v1.Event(wall_time=now, step=step, summary=summary).SerializeToString())
    return path
