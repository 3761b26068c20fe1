"""Browsers that have signed in. They are in the database, so every API process knows them."""

import hmac
import secrets

import sqlalchemy as sa

from stepsmith_shared.backend import Backend
from stepsmith_shared.database import now
from stepsmith_shared.tables import sessions

COOKIE = "stepsmith_session"
SESSION_SECONDS = 14 * 24 * 3600


class Sessions:
    def __init__(self, backend: Backend, token: str) -> None:
        self._database, self._disk, self._token = backend.database, backend.disk, token

    def begin(self) -> str:
        """Returns the cookie's value."""
        cookie = secrets.token_urlsafe(32)
        row = {"digest": self._digest(cookie), "expires_at": now() + SESSION_SECONDS}
        with self._disk.reserve_lent(), self._database.write() as connection:
            connection.execute(sessions.delete().where(sessions.c.expires_at < now()))
            connection.execute(sessions.insert().values(row))
        return cookie

    def is_open(self, cookie: str) -> bool:
        is_live = (sessions.c.digest == self._digest(cookie)) & (sessions.c.expires_at > now())
        with self._database.read() as connection:
            return bool(connection.scalar(sa.select(sa.exists().where(is_live))))

    def end(self, cookie: str) -> None:
        if self.is_open(cookie):  # anyone may ask, and should not get to write
            with self._disk.reserve_lent(), self._database.write() as connection:
                digest = self._digest(cookie)
                connection.execute(sessions.delete().where(sessions.c.digest == digest))

    def _digest(self, cookie: str) -> str:
        """A copy of the table holds no cookie, and a new token ends every session."""
        return hmac.digest(self._token.encode(), cookie.encode(), "sha256").hex()
