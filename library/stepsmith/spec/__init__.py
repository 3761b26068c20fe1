"""The job spec: what to meta-train, on what, and how to judge it. It knows no data or task kind."""

from stepsmith.spec.job import JobSpec
from stepsmith.spec.reading import MAX_SPEC_BYTES, SpecSource, read_spec

__all__ = ["MAX_SPEC_BYTES", "JobSpec", "SpecSource", "read_spec"]
