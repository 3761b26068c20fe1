"""Curves as a TensorBoard event file. TensorBoard's own writer needs no TensorFlow."""

import io
import time
from pathlib import Path

from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.summary.writer.record_writer import RecordWriter

from stepsmith.core.paths import write_whole
from stepsmith.formats.series import Curves


def write_events(curves: Curves, folder: Path) -> Path:
    """It has one name, so that exporting again replaces it and doubles no point."""
    path, now = folder / "events.out.tfevents.stepsmith", time.time()
    points = sorted(
        (int(step), name, value)
        for name, series in curves.items()
        for step, value in zip(series["steps"], series["values"], strict=True)
    )
    writer = RecordWriter(content := io.BytesIO())
    writer.write(Event(wall_time=now, file_version="brain.Event:2").SerializeToString())
    for step, name, value in points:
        summary = Summary(value=[Summary.Value(tag=name, simple_value=value)])
        writer.write(Event(wall_time=now, step=step, summary=summary).SerializeToString())
    write_whole(path, content.getvalue())
    return path
