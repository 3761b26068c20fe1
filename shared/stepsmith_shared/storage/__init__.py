"""Weights, checkpoints and uploads: in a folder, or in an S3 bucket."""

from stepsmith_shared.errors import SetupError
from stepsmith_shared.storage.base import Storage
from stepsmith_shared.storage.bucket import Bucket
from stepsmith_shared.storage.folder import Folder


def storage_at(url: str) -> Storage:
    if url.startswith("s3://"):
        return Bucket(url)
    if "://" in url:
        raise SetupError("STEPSMITH_STORAGE_URL should be a folder, or start s3://")
    return Folder(url)
