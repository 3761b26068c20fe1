"""The job spec: what to meta-train, on what, and how to judge it."""

from stepsmith.spec.job import JobSpec
from stepsmith.spec.parsing import MAX_SPEC_BYTES, SpecSource, parse_spec, read_spec

__all__ = ["MAX_SPEC_BYTES", "JobSpec", "SpecSource", "parse_spec", "read_spec"]
