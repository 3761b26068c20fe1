"""Every error that stepsmith raises on purpose. `code` is what a job or an HTTP answer reports."""

from typing import Any, NamedTuple


class StepsmithError(Exception):
    code = "error"


class Problem(NamedTuple):
    field: str
    message: str


class SpecError(StepsmithError, ValueError):
    code = "invalid_spec"

    def __init__(self, *problems: Problem) -> None:
        super().__init__("; ".join(f"{field}: {message}" for field, message in problems))
        self.problems = problems


class InputError(StepsmithError, ValueError):
    """Images, labels or arguments that φ cannot work with."""

    code = "invalid_input"


class TooLargeError(InputError):
    code = "too_large"


class WeightsError(StepsmithError, ValueError):
    code = "invalid_weights"


class DatasetUnavailableError(StepsmithError):
    code = "dataset_unavailable"


class BackboneUnavailableError(StepsmithError):
    code = "backbone_unavailable"


class DeviceUnavailableError(StepsmithError):
    code = "device_unavailable"


class FamilyError(StepsmithError):
    """A user's task family is not installed, or gave what cannot be trained."""

    code = "invalid_family"


class DivergedError(StepsmithError):
    code = "diverged"
    learned: Any = None
    """The last good φ, where `stepsmith.train` raised this."""


class ServiceError(StepsmithError):
    """The server refused a call, or could not be reached."""

    code = "service_error"

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status
        """The HTTP status, if the server answered."""
