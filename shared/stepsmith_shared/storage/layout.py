"""Where things lie in storage."""


def job_folder(job_id: str) -> str:
    return f"jobs/{job_id}"


def attempt_folder(job_id: str, attempt: int) -> str:
    return f"{job_folder(job_id)}/{attempt}"


def attempt_of(path: str) -> int:
    """That wrote a job's file; 0 if none did."""
    folder = path.split("/")[2]
    return int(folder) if folder.isdecimal() else 0


def first_weights_path(job_id: str) -> str:
    """The job's own copy of its `init_from`, which may go on training or be deleted."""
    return f"{job_folder(job_id)}/init.safetensors"


def dataset_folder(dataset_id: str) -> str:
    return f"datasets/{dataset_id}"


def dataset_path(dataset_id: str) -> str:
    return f"{dataset_folder(dataset_id)}/images"


def features_folder(dataset_id: str, method: str) -> str:
    return f"{dataset_folder(dataset_id)}/features/{method}"


def table_path(dataset_id: str) -> str:
    return f"{dataset_folder(dataset_id)}/table"


def model_folder(model_id: str) -> str:
    return f"models/{model_id}"


def model_path(model_id: str) -> str:
    return f"{model_folder(model_id)}/model.safetensors"
