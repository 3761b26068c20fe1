"""Storage in S3, or in anything that speaks its protocol.

s3://[KEY:SECRET@]BUCKET[/PREFIX][?endpoint=URL&region=NAME]
"""

import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import IO
from urllib.parse import parse_qsl, unquote, urlsplit

import fsspec

from stepsmith_shared.errors import SetupError
from stepsmith_shared.storage.base import explained

_PART_BYTES = 16 * 2**20
_explained = partial(explained, failures=(Exception,))  # botocore's errors have no common base


class Bucket:
    folder: Path | None = None

    def __init__(self, url: str) -> None:
        try:
            parts = urlsplit(url)
            options = dict(parse_qsl(parts.query))
            # A slash in an unescaped secret moves the rest of it into the path.
            if not parts.hostname or "@" in parts.path or options.keys() - {"endpoint", "region"}:
                raise ValueError
        except ValueError:
            raise SetupError(
                "STEPSMITH_STORAGE_URL should be s3://[KEY:SECRET@]BUCKET[/PREFIX]"
                "[?endpoint=URL&region=NAME], with any / in the secret written as %2F"
            ) from None
        self._bucket, self._root = parts.hostname, parts.hostname + parts.path.rstrip("/")
        try:
            self._files = fsspec.filesystem(
                "s3",
                key=parts.username and unquote(parts.username),
                secret=parts.password and unquote(parts.password),
                endpoint_url=options.get("endpoint"),
                client_kwargs={"region_name": options.get("region")},
                # Callers decide how long to wait; the defaults would hold a request for minutes.
                config_kwargs={
                    "connect_timeout": 3,
                    "read_timeout": 20,
                    "retries": {"total_max_attempts": 1},
                },
                use_listings_cache=False,
                skip_instance_cache=True,
            )
        except ImportError:
            raise SetupError("S3 storage needs s3fs; install the `s3` extra") from None
        self._files.retries = 2

    def write(self, path: str, content: bytes | IO[bytes]) -> None:
        with _explained("write", path):
            if isinstance(content, bytes):
                self._files.pipe_file(self._at(path), content)
                return
            # Closing would commit whatever has been sent, even after an error.
            file = self._files.open(self._at(path), "wb", block_size=_PART_BYTES, autocommit=False)
            try:
                with file:
                    shutil.copyfileobj(content, file)
                file.commit()
            except BaseException:
                file.discard()
                raise

    def read(self, path: str) -> bytes:
        with _explained("read", path):
            return bytes(self._files.cat_file(self._at(path)))

    @contextmanager
    def open(self, path: str, read_ahead: bool = True) -> Iterator[IO[bytes]]:
        cache = "readahead" if read_ahead else "none"
        with _explained("read", path):
            file = self._files.open(self._at(path), block_size=_PART_BYTES // 4, cache_type=cache)
        # So that an outage is reported as one, and not by the reader as a damaged file.
        read = file.read

        def explained_read(size: int = -1) -> bytes:
            with _explained("read", path):
                return bytes(read(size))

        file.read = explained_read
        with file:
            yield file

    def files_in(self, folder: str) -> list[str]:
        with _explained("list", folder):
            return [key.removeprefix(self._at("")) for key in self._files.find(self._at(folder))]

    def remove(self, paths: Iterable[str]) -> None:
        for path in paths:
            with _explained("remove", path), suppress(FileNotFoundError):
                for key in self._files.find(self._at(path)):
                    self._files.rm_file(key)

    def check(self) -> None:
        with _explained("open", f"the bucket {self._bucket}"):
            prefix = self._at("").partition("/")[2]
            self._files.call_s3("list_objects_v2", Bucket=self._bucket, Prefix=prefix, MaxKeys=1)

    def _at(self, path: str) -> str:
        return f"{self._root}/{path}"
