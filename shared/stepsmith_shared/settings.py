"""Settings, from `STEPSMITH_…` variables. With none set, everything is embedded in the home."""

import re
from urllib.parse import quote

from pydantic import Field, SecretStr, ValidationError, field_validator
from pydantic_settings import BaseSettings, SettingsConfigDict

from stepsmith.core import paths
from stepsmith_shared.errors import SetupError


def embedded_url(name: str) -> str:
    """Of an SQLite file in the home. In a URL, SQLAlchemy reads `%` and `?`, and kombu `;`."""
    return "sqlite:///" + re.sub("[%?;]", lambda found: quote(found[0]), str(paths.home() / name))


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="STEPSMITH_", env_ignore_empty=True, frozen=True)

    # URLs can hold passwords, so they stay out of reprs.
    database_url: str = Field(default_factory=lambda: embedded_url("jobs.db"), repr=False)
    broker_url: str = Field(default_factory=lambda: f"sqla+{embedded_url('broker.db')}", repr=False)
    storage_url: str = Field(default_factory=lambda: str(paths.home() / "files"), repr=False)
    token: SecretStr | None = None
    lease_seconds: float = Field(default=30, ge=1, allow_inf_nan=False)
    stall_seconds: float = Field(default=1800, ge=1)
    max_job_gib: float | None = Field(default=None, gt=0, le=2**20)
    max_crashes: int = Field(default=3, ge=1)
    max_queued_jobs: int = Field(default=10_000, ge=1, le=2**30)
    max_streams: int = Field(default=1000, ge=1)
    flush_seconds: float = Field(default=0.5, ge=0.05, le=60)
    storage_wait_seconds: float = Field(default=120, ge=0)

    @property
    def watch_seconds(self) -> float:
        """How often a busy worker looks at its job in the database."""
        return min(2 * self.flush_seconds, self.lease_seconds / 4)

    @field_validator("token")
    @classmethod
    def _as_a_header_carries_it(cls, token: SecretStr | None) -> SecretStr | None:
        """HTTP drops the white space around a value, such as the CR from a Windows `.env`."""
        text = token.get_secret_value().strip() if token else ""
        if not text.isprintable():
            raise ValueError("holds a control character, which no request could carry")
        return SecretStr(text) if text else None


def read_settings() -> Settings:
    try:
        return Settings()
    except ValidationError as error:
        detail = error.errors()[0]
        name, cause = str(detail["loc"][0]).upper(), detail["msg"].removeprefix("Value error, ")
        raise SetupError(f"STEPSMITH_{name}: {cause}") from None
