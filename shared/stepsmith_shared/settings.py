"""Settings, from `STEPSMITH_…` variables. With none set, everything is embedded in the home."""

from pydantic import Field, SecretStr, ValidationError
from pydantic_settings import BaseSettings, SettingsConfigDict

from stepsmith import paths
from stepsmith_shared.errors import SetupError


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="STEPSMITH_", env_ignore_empty=True, frozen=True)

    # URLs can hold passwords, so they stay out of reprs.
    database_url: str = Field(
        default_factory=lambda: f"sqlite:///{paths.home() / 'jobs.db'}", repr=False
    )
    broker_url: str = Field(
        default_factory=lambda: f"sqla+sqlite:///{paths.home() / 'broker.db'}", repr=False
    )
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


def read_settings() -> Settings:
    try:
        return Settings()
    except ValidationError as error:
        detail = error.errors()[0]
        raise SetupError(f"STEPSMITH_{str(detail['loc'][0]).upper()}: {detail['msg']}") from None
