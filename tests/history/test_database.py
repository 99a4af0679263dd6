"""The database itself: its address, its schema, its troubles, its retention and its backups."""

import contextlib
import shutil
import sqlite3

import psycopg
import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy import event

from gputracker.history.database import schema
from gputracker.history.database.address import read_address
from gputracker.history.database.backup import back_up, restore
from gputracker.history.database.connection import Database
from gputracker.history.database.reading import cluster_readers
from gputracker.history.database.retention import delete_before
from gputracker.history.database.summaries import first_allocation
from gputracker.history.database.tables import ALLOCATIONS, METADATA
from gputracker.history.errors import HistoryError
from gputracker.history.records import AllocationRecord
from gputracker.ledger.phrases import timestamp
from hack import REPOSITORY
from hack.builders import gpu_node, pod
from hack.postgresql import PASSWORD
from tests.history.world import HOUR, START, World, column, jobs_of, report_of


def recorded(database, **target):
    """Two hours: `old` and a fault in the first, `new` in the second, and `long` and a wait in both."""
    world = World(database, **target)
    world.node("a", 8)
    operator = world.start()
    for name in ("old", "long"):
        world.run(pod(name, name).gpus(1))
    world.put(pod("waits").gpus(64))
    operator.look_for_waits()
    world.node("a", body=gpu_node("a").condition("KernelDeadlock", "True"))
    world.wait(HOUR - 1)
    world.finish("old")
    world.node("a", body=gpu_node("a").labels({"repaired": "yes"}))
    world.wait(1)
    world.run(pod("new", "new").gpus(2))
    world.wait(HOUR)
    return world


def rows_of(database):
    with database.reading() as connection:
        return {table.name: sorted(map(tuple, connection.execute(table.select()))) for table in METADATA.sorted_tables}


@pytest.fixture
def file_database(tmp_path):
    return Database(f"sqlite:///{tmp_path}/history.db")


def test_the_migrations_give_the_tables_that_the_code_uses(database):
    database.create()
    with database.reading() as connection:
        assert compare_metadata(MigrationContext.configure(connection), METADATA) == []
    folder = REPOSITORY / "operator/gputracker/history/database/migrations"
    assert tuple(script.revision for script in ScriptDirectory(folder).walk_revisions())[::-1] == schema.REVISIONS


def test_a_newer_schema_is_refused_and_left_untouched(database, cli):
    world = recorded(database)
    before = rows_of(database)
    with database.writing() as connection:
        connection.exec_driver_sql("UPDATE alembic_version SET version_num = '9999'")
    world.delete("new")
    with pytest.raises(HistoryError, match="newer than this program's") as refusal:
        world.wait(60)
    done = cli("report", f"--history={database.url}")
    assert (refusal.value.reason, done.returncode, "upgrade gputracker" in done.err) == ("SchemaTooNew", 2, True)
    with database._writer.begin() as connection:
        connection.exec_driver_sql("UPDATE alembic_version SET version_num = '0001'")
    assert rows_of(database) == before


def test_records_wait_while_another_program_locks_the_database(database, monkeypatch):
    monkeypatch.setattr("gputracker.history.database.connection._WAIT_SECONDS", 1)
    world = recorded(database)
    world.delete("new")
    with database.writing() as connection:
        connection.exec_driver_sql("UPDATE clusters SET cluster = cluster")
        with pytest.raises(HistoryError, match="has a lock") as error:
            world.wait(HOUR)
        assert (error.value.reason, report_of(database, 2 * HOUR)["covered_hours"]) == ("Locked", 2)
    world.wait(60)
    answer = report_of(database, 3 * HOUR)
    assert (answer["gaps"], column(answer["rows"], "held_gpu_hours", "namespace")["new"]) == ([], 2)


def test_a_writer_waits_only_briefly_for_a_lock_on_the_schemas_version(postgresql, monkeypatch):
    monkeypatch.setattr("gputracker.history.database.connection._WAIT_SECONDS", 0.05)
    url = postgresql.new_database()
    with contextlib.closing(Database(f"{url}?connect_timeout=5&options=-cstatement_timeout%3D10s")) as database:
        database.create()
        with psycopg.connect(url) as other:
            other.execute("LOCK TABLE alembic_version")
            with pytest.raises(HistoryError, match="has a lock"):
                database.create()


def test_writing_resumes_when_postgresql_takes_writes_again_whatever_its_default_isolation(postgresql):
    url = postgresql.new_database()
    alter = f"ALTER DATABASE {url.rpartition('/')[2]}"
    postgresql.execute(f"{alter} SET default_transaction_isolation = serializable")
    postgresql.execute(f"{alter} SET default_transaction_read_only = on")
    with contextlib.closing(Database(url)) as database:
        with pytest.raises(HistoryError, match="read-only"):
            database.create()
        postgresql.execute(f"{alter} RESET default_transaction_read_only")
        with database.writing() as connection:
            assert connection.exec_driver_sql("SHOW transaction_isolation").scalar() == "read committed"


def test_both_kinds_of_database_compare_text_exactly(database):
    recorded(database)
    with database.writing() as connection:
        connection.execute(ALLOCATIONS.update().values(labels='{"label_Team":"a"}'))
    with database.reading() as connection:
        assert [first_allocation(connection, "", label=name) for name in ("label_Team", "label_team")] == [START, None]
        (reader,) = cluster_readers(connection)
        records = reader.records(AllocationRecord, START, START + 2 * HOUR, namespace=["old", "long\0", "new\udc80"])
        assert {record.namespace for record in records} == {"old"}


def test_records_wait_while_the_disk_is_full(file_database):
    world = recorded(file_database)

    def leave_no_room(connection, _):
        connection.execute("PRAGMA max_page_count = 1")

    event.listen(file_database._writer, "connect", leave_no_room)
    for number in range(100):
        world.run(pod(f"short-{number}", "short").gpus(1))
        world.wait(36, None)
        world.finish(f"short-{number}")
    with pytest.raises(HistoryError, match="more disk space") as error:
        world.write()
    event.remove(file_database._writer, "connect", leave_no_room)
    world.write()
    answer = report_of(file_database, 3 * HOUR, namespace="short")
    assert (error.value.reason, answer["gaps"], answer["total"]["held_gpu_hours"]) == ("Full", [], 1)


def test_a_corrupt_file_is_left_alone_and_what_an_older_copy_lacks_is_a_gap(file_database, tmp_path, cli):
    world, path = recorded(file_database), file_database.address.path
    shutil.copy(path, tmp_path / "copy")
    world.run(pod("lost").gpus(1))
    world.wait(60)
    world.delete("lost")
    world.wait(60)
    path.write_bytes(garbage := b"not a database" * 1000)
    with pytest.raises(HistoryError, match="restore a backup") as error:
        world.wait(60)
    assert (error.value.reason, path.read_bytes()) == ("Corrupt", garbage)
    assert cli("jobs", f"--history=sqlite:///{path}").returncode == 2
    shutil.copy(tmp_path / "copy", path)
    world.wait(HOUR)
    answer = report_of(file_database, 3 * HOUR)
    assert [(gap["start"], gap["end"]) for gap in answer["gaps"]] == [
        (timestamp(START + 2 * HOUR), timestamp(START + 2 * HOUR + 120))
    ]
    assert column(answer["rows"], "held_gpu_hours", "namespace")["long"] == 3


def test_a_deleted_file_is_begun_afresh_with_what_still_runs(file_database):
    world = recorded(file_database)
    file_database.address.path.unlink()
    world.wait(HOUR)
    answer = report_of(file_database, 3 * HOUR)
    assert (answer["covered_hours"], column(answer["rows"], "held_gpu_hours", "namespace")) == (
        1,
        {"long": 3, "new": 4},
    )


def test_clusters_share_postgresql_but_not_a_name(postgresql, cli):
    database = Database(url := postgresql.new_database())
    worlds = [World(database, cluster=name, site=site) for name, site in (("a", 1), ("b", 2), ("a", 3))]
    for world in worlds:
        world.namespace("kube-system")
        world.node("a", 8)
        world.start()
        world.run(pod("train").gpus(world.target["site"]))
    worlds[0].wait(HOUR)
    worlds[1].wait(HOUR)
    with pytest.raises(HistoryError, match="clusterName"):
        worlds[2].wait(HOUR)
    assert column(report_of(database, HOUR)["rows"], "held_gpu_hours", "cluster") == {"a": 1, "b": 2}
    assert 'has these clusters: "a", "b"' in cli("report", f"--history={url}", "--cluster-name=c").err
    worlds[1].wait(2 * HOUR)
    # The operator of `a` may only be unable to write, until an admin says that the cluster is gone.
    unsure = report_of(database, HOUR, start=START + 2 * HOUR)
    assert ([gap["cluster"] for gap in unsure["gaps"]], unsure["covered_hours"]) == (["a"], 0)
    assert "history retire" in " ".join(unsure["notes"])
    assert cli("history", "retire", f"--history={url}", "--cluster-name=a").returncode == 0
    assert column(report_of(database, HOUR)["rows"], "held_gpu_hours", "cluster") == {"a": 1, "b": 2}
    later = report_of(database, HOUR, start=START + 2 * HOUR)
    assert (later["gaps"], later["total"]["held_gpu_hours"], "left out: a." in later["notes"][0]) == ([], 2, True)
    worlds[2].wait(HOUR)
    database.close()


def test_a_cluster_that_gets_a_name_keeps_its_history(database):
    world = World(database)
    world.namespace("kube-system")
    world.node("a", 8)
    world.start()
    world.run(pod("train").gpus(2))
    world.wait(HOUR)
    world.target = {"cluster": "prod"}
    world.start()
    world.wait(HOUR)
    for cluster in (None, "prod"):
        answer = report_of(database, 2 * HOUR, selector=cluster)
        assert (answer["gaps"], answer["total"]["held_gpu_hours"], answer["total"]["cost"]) == ([], 4, 8)


def test_a_newer_backup_counts_in_full_in_an_older_copy(file_database, tmp_path):
    world, older = recorded(file_database), Database(f"sqlite:///{tmp_path}/older.db")
    shutil.copy(file_database.address.path, older.address.path)
    world.wait(8 * HOUR)
    back_up(file_database, tmp_path / "backup")
    restore(older, tmp_path / "backup", None)
    assert report_of(older, 10 * HOUR) == report_of(file_database, 10 * HOUR)


def test_a_backup_is_one_file_that_needs_no_other_beside_it(database, tmp_path):
    recorded(database)
    back_up(database, tmp_path / "backup")
    with contextlib.closing(sqlite3.connect(tmp_path / "backup")) as backup:
        assert backup.execute("PRAGMA journal_mode").fetchone() == ("delete",)


@pytest.mark.parametrize("rest", ["&password=s3cret", ";user=kim;password=s3cret", "?user=kim?password=s3cret"])
def test_a_password_after_a_mistyped_separator_is_not_shown(cli, rest):
    done = cli("report", f"--history=postgresql://127.0.0.1:1/gpus{rest}")
    assert (done.returncode, "parameter" in done.err, "s3cret" in done.err) == (2, True, False)


def test_a_retention_deletes_what_has_ended_and_leaves_a_gap(database):
    recorded(database)
    recorded(database, cluster="other")
    delete_before(database, "", START + HOUR)
    rows = {table: [row for row in of_table if row[0] == ""] for table, of_table in rows_of(database).items()}
    assert [len(rows[table]) for table in ("allocations", "faults", "nodes", "node_details", "waits")] == [
        2,
        0,
        1,
        1,
        1,
    ]
    assert report_of(database, 2 * HOUR, selector="")["covered_hours"] == 1
    assert report_of(database, HOUR, selector="", start=START + HOUR)["total"]["cost"] == 6
    assert len(jobs_of(database, 2 * HOUR, "other")["jobs"]) == 3


@pytest.mark.parametrize("typed", ["6m", "0d", "soon", "12"])
def test_a_retention_that_could_be_a_slip_is_refused(cli, typed):
    assert "at least one day" in cli("run", "--history=sqlite:///x", f"--history-retention={typed}").err


@pytest.mark.parametrize("target_kind", ["sqlite", "postgresql"])
def test_a_backup_restores_into_either_kind_and_twice_changes_nothing(database, postgresql, tmp_path, cli, target_kind):
    recorded(database)
    url = postgresql.new_database() if target_kind == "postgresql" else f"sqlite:///{tmp_path}/target.db"
    backup = "history", "backup", tmp_path / "backup", f"--history={database.url}"
    assert (cli(*backup).returncode, "never overwrites" in cli(*backup).err) == (0, True)
    assert (tmp_path / "backup").stat().st_mode & 0o007 == 0
    copies = []
    with contextlib.closing(Database(url)) as target:
        for source, stdin in ((tmp_path / "backup", b""), ("-", (tmp_path / "backup").read_bytes())):
            assert "3 records of allocations" in cli("history", "restore", source, f"--history={url}", stdin=stdin).out
            copies.append(rows_of(target))
    assert copies[0] == copies[1]
    for command in ("report", "jobs", "faults"):
        flags = command, f"--start={timestamp(START)}", "--period=2h", "--strict", "-o", "json"
        original, restored = (cli(*flags, f"--history={address}") for address in (database.url, url))
        assert (restored.returncode, restored.out) == (0, original.out)


def test_a_restore_joins_the_history_that_the_operator_has_begun_since(database, file_database, tmp_path, cli):
    world = recorded(file_database)
    cli("history", "backup", tmp_path / "backup", f"--history=sqlite:///{file_database.address}")
    world.database = database
    world.now += 30
    world.start()
    world.wait(HOUR - 30)
    assert cli("history", "restore", tmp_path / "backup", f"--history={database.url}").returncode == 0
    world.delete("long")
    world.wait(60)
    answer = report_of(database, 3 * HOUR)
    assert (answer["gaps"], answer["balance"]["capacity_cost"]) == ([], 24)
    assert column(answer["rows"], "held_gpu_hours", "namespace") == pytest.approx(
        {"old": 1, "long": 3, "new": 4}, abs=1e-3
    )


def test_a_file_that_is_no_whole_backup_is_refused(file_database, tmp_path, cli):
    recorded(file_database)
    whole = file_database.address.path.read_bytes()
    with contextlib.closing(sqlite3.connect(tmp_path / "other")) as other:
        other.execute("CREATE TABLE notes (text)")
    for content in (b"", b"text", whole[: len(whole) // 2], (tmp_path / "other").read_bytes()):
        done = cli("history", "restore", "-", f"--history=sqlite:///{tmp_path}/target.db", stdin=content)
        assert (done.returncode, "is no whole backup" in done.err) == (2, True)


@pytest.mark.parametrize(
    ("typed", "password"),
    [
        ("postgresql://kim:s3cret@db:5432/gpus", "s3cret"),
        (" Postgres://kim:s3cret@db:5432/gpus\r\n", "s3cret"),
        ("postgresql+psycopg2://kim:s3%40cret@db:5432/gpus", "s3@cret"),
        ("postgresql://kim:s3@c/r#et@db:5432/gpus?sslmode=require", "s3@c/r#et"),
        ("postgresql://db:5432/gpus?user=kim&password=s3cret", "s3cret"),
    ],
)
def test_an_address_as_it_is_typed(typed, password):
    address = read_address(typed)
    assert (str(address), address.parameters["password"]) == ("postgresql://db:5432/gpus", password)
    assert "s3" not in repr(address)


def test_no_error_shows_a_password(postgresql, cli):
    wrong = postgresql.url().replace(PASSWORD, "s3cret")
    for arguments in (
        [f"--history={wrong}"],
        [f"--history={wrong}?sslmode=s"],
        [f"--history={wrong}?colour=s3cret"],
        ["--history=postgresql://kim:s3cret@127.0.0.1:1/gpus"],
        ["--history=postgresql://kim:x@s3cret@127.0.0.1:1/gpus"],
        ["--history=postgresql://kim:s3cret/gpus"],
        ["--history=postgresql://127.0.0.1:1/gpus?password=x@s3cret"],
        ["--history=mysql://kim:s3cret@127.0.0.1:1/gpus"],
        ["--history=host=127.0.0.1 password=s3cret"],
        [wrong],
    ):
        done = cli("report", *arguments)
        assert (done.returncode, "s3cret" in done.out + done.err) == (2, False), done.err


def test_reading_creates_no_database_and_without_one_the_way_to_it_is_named(cli, tmp_path):
    done = cli("report", f"--history=sqlite:///{tmp_path}/typo.db")
    assert (done.returncode, "does not exist" in done.err, list(tmp_path.iterdir())) == (2, True, [])
    assert all("history.storageClassName" in cli(command).err for command in ("report", "jobs"))
