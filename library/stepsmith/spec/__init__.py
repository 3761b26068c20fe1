"""The job spec: what to meta-train, on what, and how to judge it."""

from stepsmith.spec.job import JobSpec
from stepsmith.spec.parsing import parse_spec
from stepsmith.spec.reading import MAX_SPEC_BYTES, SpecSource, read_spec

__all__ = ["MAX_SPEC_BYTES", "JobSpec", "SpecSource", "parse_spec", "read_spec"]
