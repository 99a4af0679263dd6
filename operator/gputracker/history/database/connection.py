"""Opens transactions on SQLite or PostgreSQL. Everything in which the two differ is in this module."""

import contextlib
import os
import shutil
import sqlite3
from collections.abc import Iterator
from typing import Any

from sqlalchemy import Connection, Engine, NullPool, create_engine
from sqlalchemy.exc import DBAPIError, SQLAlchemyError

from gputracker.history.database import schema
from gputracker.history.database.address import PostgreSQLAddress, SQLiteAddress, read_address
from gputracker.history.errors import EmptyDatabaseError, HistoryError, Reason

_WAIT_SECONDS = 5
# https://www.sqlite.org/rescode.html and https://www.postgresql.org/docs/current/errcodes-appendix.html
_REASONS: dict[str, Reason] = {
    **dict.fromkeys(("SQLITE_BUSY", "SQLITE_LOCKED", "55P03"), "Locked"),
    **dict.fromkeys(("SQLITE_FULL", "53100"), "Full"),
    **dict.fromkeys(("SQLITE_CORRUPT", "SQLITE_NOTADB", "XX001", "XX002"), "Corrupt"),
}
_ADVICE: dict[Reason, str] = {
    "Locked": "Another program has a lock on it",
    "Full": "Give it more disk space, which even deleting records needs",
    "Corrupt": "It is left as it is: move it away, and restore a backup",
}
# Without these, libpq waits for hours on a server that has gone.
_POSTGRESQL_DEFAULTS = {
    "connect_timeout": str(_WAIT_SECONDS),
    "keepalives_idle": "10",
    "keepalives_interval": "5",
    "keepalives_count": "3",
    "tcp_user_timeout": "25000",
    "fallback_application_name": "gputracker",
    "client_encoding": "utf8",
}
# Any number that no other program uses for an advisory lock in the same database.
_MIGRATION_LOCK = 0x677075747261636B


class Database:
    def __init__(self, url: str, *, is_backup: bool = False) -> None:
        """A backup has no write-ahead log, so that it is one whole file after each commit."""
        self.address, self._is_backup = read_address(url), is_backup
        if isinstance(self.address, SQLiteAddress):
            self._reader, self._writer = (_sqlite_engine(self.address, mode) for mode in ("ro", "rw"))
        else:
            self._reader = _postgresql_engine(self.address)
            # The pool would keep a connection that a failover has led to a standby, and no write would succeed again.
            self._writer = _postgresql_engine(self.address, target_session_attrs="read-write")

    @property
    def is_shared(self) -> bool:
        """Whether operators of several clusters can reach it."""
        return isinstance(self.address, PostgreSQLAddress)

    @contextlib.contextmanager
    def reading(self) -> Iterator[Connection]:
        """Opens a transaction that sees the database as it is now, whatever is written meanwhile."""
        with self._plain_errors(), self._connect(self._reader) as connection:
            if connection.dialect.name == "sqlite":
                connection.exec_driver_sql("BEGIN")
            else:
                _begin_postgresql(connection, "REPEATABLE READ, READ ONLY")
            if not schema.is_current(connection, str(self.address)):
                raise EmptyDatabaseError(f"no operator of this release has recorded into {self.address} yet")
            yield connection

    @contextlib.contextmanager
    def writing(self) -> Iterator[Connection]:
        """Opens a transaction, and commits it at the end. An empty or older database is first brought up to date."""
        with self._plain_errors():
            if isinstance(self.address, SQLiteAddress) and self.address.path.parent.is_dir():
                # It has every team's jobs and costs. SQLite would create it readable by all.
                with contextlib.suppress(FileExistsError):
                    os.close(os.open(self.address.path, os.O_CREAT | os.O_EXCL, 0o660))
            with self._connect(self._writer) as connection:
                if connection.dialect.name == "postgresql":
                    # A writer that has waited for a lock must see what its holder wrote, whatever the server's default.
                    _begin_postgresql(connection, "READ COMMITTED")
                    connection.exec_driver_sql("SET LOCAL idle_in_transaction_session_timeout = '60s'")
                is_current = schema.is_current(connection, str(self.address))
                _lock_for_writing(connection, migrating=not is_current, with_log=not self._is_backup)
                # Another process may have migrated it while this one waited for the lock.
                if not is_current and not schema.is_current(connection, str(self.address)):
                    schema.migrate(connection)
                yield connection
                connection.commit()

    def create(self) -> None:
        with self.writing():
            pass

    def close(self) -> None:
        self._reader.dispose()
        self._writer.dispose()

    def _connect(self, engine: Engine) -> Connection:
        if isinstance(self.address, SQLiteAddress) and not self.address.path.is_file():
            hint = "In sqlite:///PATH, an absolute PATH has a slash of its own"
            missing = self.address.path if self.address.path.parent.is_dir() else self.address.path.parent
            raise EmptyDatabaseError(f"there is no history database: {missing} does not exist. {hint}")
        return engine.connect()

    def _is_disk_full(self) -> bool:
        with contextlib.suppress(OSError):
            return isinstance(self.address, SQLiteAddress) and shutil.disk_usage(self.address.path).free < 2**20
        return False

    @contextlib.contextmanager
    def _plain_errors(self) -> Iterator[None]:
        """Replaces the drivers' errors, whose text has statements and the values of other tenants' records."""
        try:
            yield
        except (SQLAlchemyError, OSError) as error:
            cause = error.orig if isinstance(error, DBAPIError) else error
            code = getattr(cause, "sqlstate", None) or "_".join(getattr(cause, "sqlite_errorname", "").split("_")[:2])
            reason, first_line = _REASONS.get(code, "Unavailable"), str(cause).strip().partition("\n")[0][:300]
            # With no room at all, SQLite cannot even create its side files, and reports that as an I/O error.
            if code in ("SQLITE_IOERR", "SQLITE_CANTOPEN") and self._is_disk_full():
                reason = "Full"
            message = f"the history database {self.address} cannot be used: {first_line}"
            if code == "SQLITE_READONLY":
                message += ". Even to read it, SQLite must be able to write its -wal and -shm files in the same folder"
            raise HistoryError(reason, f"{message}. {_ADVICE[reason]}" if reason in _ADVICE else message) from None


def _begin_postgresql(connection: Connection, isolation: str) -> None:
    """These settings last only for the transaction, so they also work through PgBouncer."""
    connection.exec_driver_sql(f"SET TRANSACTION ISOLATION LEVEL {isolation}")
    connection.exec_driver_sql(f"SET LOCAL lock_timeout = '{_WAIT_SECONDS}s'")


def _lock_for_writing(connection: Connection, *, migrating: bool, with_log: bool) -> None:
    if connection.dialect.name == "sqlite":
        # With a write-ahead log, readers and the writer do not wait for each other.
        connection.exec_driver_sql(f"PRAGMA journal_mode = {'WAL' if with_log else 'DELETE'}").close()
        connection.exec_driver_sql("BEGIN IMMEDIATE")
    elif migrating:
        connection.exec_driver_sql(f"SELECT pg_advisory_xact_lock({_MIGRATION_LOCK})")


def _sqlite_engine(address: SQLiteAddress, mode: str) -> Engine:
    def connect() -> sqlite3.Connection:
        return sqlite3.connect(f"{address.path.as_uri()}?mode={mode}", _WAIT_SECONDS, isolation_level=None, uri=True)

    # A connection that stayed open would go on writing to a file that has been deleted or replaced.
    return create_engine("sqlite://", creator=connect, poolclass=NullPool)


def _postgresql_engine(address: PostgreSQLAddress, **defaults: str) -> Engine:
    # Prepared statements are off: PgBouncer may not carry them, and their general plans ignore the period's length.
    arguments: dict[str, Any] = {**_POSTGRESQL_DEFAULTS, **defaults, **address.parameters, "prepare_threshold": None}
    return create_engine(
        "postgresql+psycopg://", connect_args=arguments, pool_size=2, pool_timeout=_WAIT_SECONDS, pool_pre_ping=True
    )
