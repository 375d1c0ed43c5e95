import itertools
import os
import random
import signal
import subprocess
import sys
import textwrap
import threading
import time

import pytest

import learnpolicy
from learnpolicy import Store
from learnpolicy.lock import FileLock, LockTimeout
from tests.support.crashes import crashes, exit_code, forked
from tests.support.program import Program
from tests.support.records import contents, numbered, record, write


def everything(path):
    """As any JSON parser reads the two files, once the store has been opened."""
    Store(path).prune()
    return sorted(contents(path) + contents(path.with_name("persona.archive.json")))


def test_processes_threads_forks_and_a_prune_lose_nothing(tmp_path):
    store = Store.for_user(tmp_path, "alice", max_entries=20)
    store.add("parent")
    store.search("parent")

    def add_all(name):
        for number in range(30):
            store.add(f"{name} {number}")
            store.list_all(3)

    script = "import sys, learnpolicy; s = learnpolicy.Store(sys.argv[1], max_entries=20)\n"
    script += "for n in range(30): s.add(f'{sys.argv[2]} {n}'); s.search('1')"
    processes = [subprocess.Popen([sys.executable, "-c", script, store.path, f"process{n}"]) for n in range(8)]
    threads = [threading.Thread(target=add_all, args=[f"thread{n}"]) for n in range(8)]
    for thread in threads:
        thread.start()
    # Forked while those threads hold the locks.
    children = [forked(lambda n=n: add_all(f"fork{n}")) for n in range(8)]
    while any(thread.is_alive() for thread in threads):
        learnpolicy.prune(tmp_path, max_entries=5)
    assert [process.wait() for process in processes] == [exit_code(child) for child in children] == [0] * 8
    added = [f"{kind}{n} {number}" for kind in ("process", "thread", "fork") for n in range(8) for number in range(30)]
    assert everything(store.path) == sorted(["parent", *added])


def test_five_hundred_kills_lose_nothing_and_repeat_nothing(tmp_path):
    path, chance, acknowledged = tmp_path / "persona.json", random.Random(1), set()
    Store(path).add("first")

    def add_for_ever(round, pipe):
        for number in itertools.count():
            # No waiting: a dead holder's lock must be free at once.
            Store(path, max_entries=5).add_many([(f"{round}.{number}", None)], timeout=0)
            os.write(pipe, f"{round}.{number}\n".encode())

    for round in range(500):
        reading, writing = os.pipe()
        child = forked(lambda round=round, pipe=writing: add_for_ever(round, pipe))
        os.close(writing)
        with open(reading) as pipe:
            first = pipe.readline()
            time.sleep(chance.random() * 0.003)
            os.kill(child, signal.SIGKILL)
            assert exit_code(child) == -signal.SIGKILL
            acknowledged.update((first + pipe.read()).split())
    found = everything(path)
    assert len(found) == len(set(found))
    assert len(acknowledged) >= 500
    assert acknowledged <= set(found)


@pytest.mark.parametrize("archived", [None, [], [record("stock")]], ids=["no archive", "empty", "stock's"])
def test_a_crash_at_any_file_operation_and_again_in_the_repair_loses_nothing(tmp_path, archived):
    before = ["fact 0", "fact 1", "fact 2", *(each["content"] for each in archived or ())]
    for at in itertools.count():
        path = write(tmp_path / str(at) / "persona.json", numbered(3))
        if archived is not None:
            write(path.with_name("persona.archive.json"), archived)
        crashed = crashes(lambda path=path: Store(path, max_entries=2).add("new"), at)
        for again in itertools.count():
            if not crashes(lambda path=path: Store(path).entries(), again):
                break
        assert everything(path) in ([sorted([*before, "new"])] + [before] * crashed)
        assert [file.name for file in path.parent.iterdir() if file.suffix in (".corrupt", ".pending")] == []
        if not crashed:
            break
    assert at > 10


def test_the_archive_is_synced_before_the_store_is_replaced_and_the_directory_after(tmp_path, monkeypatch):
    path, steps, fsync, replace = write(tmp_path / "persona.json", numbered(1)), [], os.fsync, os.replace
    archive = write(tmp_path / "persona.archive.json", [])
    monkeypatch.setattr(os, "fsync", lambda descriptor: (steps.append(os.fstat(descriptor).st_ino), fsync(descriptor)))
    monkeypatch.setattr(os, "replace", lambda *names: (steps.append("rename"), replace(*names)))
    Store(path, max_entries=1).add("new")
    assert steps == [path.stat().st_ino, archive.stat().st_ino, "rename", tmp_path.stat().st_ino]


def test_we_wait_for_stocks_lock_and_never_destroy_a_stock_writers_entries(tmp_path):
    path = tmp_path / "persona.json"
    with Program(tmp_path, attached=False, fresh=True) as stock:
        stock.run(
            """
            import pathlib, threading
            from praisonaiagents.memory.learn.stores import PersonaStore
            from praisonaiagents.storage.base import FileLock
            lock = FileLock(pathlib.Path(path)); lock.__enter__()
            """,
            path=str(path),
        )
        with pytest.raises(LockTimeout), FileLock(path, timeout=0.05):
            pass
        stock.run("lock.__exit__(None, None, None); store = PersonaStore(store_path=path)")
        stock.run(
            "writer = threading.Thread(target=lambda: [store.add(f'stock {n}') for n in range(100)]); writer.start()"
        )
        numbers = itertools.count()
        while stock.run("writer.is_alive()"):
            Store(path, max_entries=50).add(f"ours {next(numbers)}")
    assert next(numbers) > 1
    assert {f"stock {number}" for number in range(100)} <= set(everything(path))


def test_a_full_or_read_only_disk_is_a_clear_error_and_loses_nothing(tmp_path):
    script = """
        import os, subprocess, sys
        from learnpolicy import Store, StoreError

        def refused(store):
            try:
                store.add("x" * 9000)
            except StoreError as error:
                print(error.strerror.split("; ")[1], [each["content"][:4] for each in store.entries()])

        os.chdir(sys.argv[1])
        Store("persona.json").add_many([(f"old{n}" + "y" * 5000, None) for n in range(3)])
        capped = Store("persona.json", max_entries=2)
        for room in (0, 16384):  # For nothing, and for the new store but not for the archive.
            subprocess.run("cat /dev/zero > filler", shell=True, stderr=subprocess.DEVNULL)
            os.truncate("filler", os.path.getsize("filler") - room)
            refused(capped)
        os.unlink("filler")
        subprocess.run(["mount", "--options-mode", "ignore", "-o", "remount,ro", "."], check=True)
        refused(capped)
        subprocess.run(["mount", "--options-mode", "ignore", "-o", "remount,rw", "."], check=True)
        capped.add("new")
        print([each["content"][:4] for each in [*capped.archived(), *capped.entries()]], sorted(os.listdir()))
    """
    private = ["unshare", "--mount", *(["--map-root-user"] if os.geteuid() else [])]
    if sys.platform != "linux" or subprocess.run([*private, "true"], check=False).returncode:
        pytest.skip("this machine cannot mount a small file system")
    shell = 'mount -t tmpfs -o size=128k tmpfs "$1" && exec "$0" -c "$2" "$1"'
    command = [*private, "sh", "-c", shell, sys.executable, tmp_path, textwrap.dedent(script)]
    assert subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout.splitlines() == [
        *["free some space or grow the volume ['old0', 'old1', 'old2']"] * 2,
        "mount the volume read-write ['old0', 'old1', 'old2']",
        "['old0', 'old1', 'old2', 'new'] ['persona.archive.json', 'persona.json']",
    ]
