from stepsmith.errors import StepsmithError


class SetupError(StepsmithError):
    """The service cannot start as it is configured."""

    code = "setup"


class NotFoundError(StepsmithError):
    code = "not_found"


class ConflictError(StepsmithError):
    """The job is not in a state that allows this."""

    code = "conflict"


class KeyReusedError(StepsmithError):
    code = "idempotency_key_reused"


class StorageError(StepsmithError):
    code = "storage"


class MissingFileError(StorageError):
    pass


class DiskFullError(StorageError):
    pass


class LeaseLostError(StepsmithError):
    """This attempt no longer owns its job, and must write nothing more."""

    code = "lease_lost"


class BusyError(StepsmithError):
    """A limit of the service is reached, for now."""

    code = "busy"
