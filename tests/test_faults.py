"""What goes wrong around a process: kills, interrupts, forks, damaged caches and kept memory."""

import os
import platform
import subprocess
import sys
import time
from pathlib import Path

import pytest

from ndgrad import nd
from ndgrad.core import disk
from tests.support.processes import SUM, command, run

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="uses fork and /proc")


def test_a_cache_that_is_full_or_damaged_only_costs_a_compile(tmp_path):
    full = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))\n"
    assert run(full + SUM, NUMBA_CACHE_DIR=str(tmp_path)).stdout == "100000.0\n"
    run(SUM, NUMBA_CACHE_DIR=str(tmp_path))
    files = list(tmp_path.rglob("*.nbc"))
    assert files
    for path in files:
        os.truncate(path, path.stat().st_size // 2)
    assert run(SUM, NUMBA_CACHE_DIR=str(tmp_path)).stdout == "100000.0\n"


def test_a_numba_that_cannot_be_imported_gives_one_warning(tmp_path):
    (tmp_path / "numba.py").write_text("raise ImportError('Numba needs an older NumPy')")
    done = run(
        f"import sys; sys.path.insert(0, {str(tmp_path)!r}); {SUM}; mx.nd.ones(99999).relu()"
    )
    assert done.stdout == "100000.0\n"
    assert done.stderr.count("Numba cannot be used") == 1


def test_ctrl_c_while_numba_is_imported_breaks_nothing():
    code = """
        import signal, sys
        class Press:
            def find_spec(self, name, path=None, target=None):
                if name == "numba.core.decorators":
                    signal.raise_signal(signal.SIGINT)
        signal.signal(signal.SIGINT, signal.default_int_handler)
        sys.meta_path.insert(0, Press())
        try:
            mx.nd.ones(100000).sum()
        except KeyboardInterrupt:
            print("interrupted", float(mx.nd.ones(100000).sum()))
    """
    done = run(code)
    assert (done.stdout, done.stderr) == ("interrupted 100000.0\n", "")


def test_a_fork_waits_for_a_compile_in_another_thread(tmp_path):
    code = """
        import threading, time
        from numba.core.compiler_lock import global_compiler_lock as lock
        mx.set_num_threads(1)
        x = mx.nd.ones((2, 100000))
        threading.Thread(target=x.softmax).start()
        while lock._lock.acquire(blocking=False):
            lock._lock.release()
            time.sleep(0.001)
        data = mx.gluon.data.ArrayDataset(x).transform(lambda row: row.sum())
        print(len(list(mx.gluon.data.DataLoader(data, 1, num_workers=1, timeout=60))))
    """
    assert run(code, NUMBA_CACHE_DIR=str(tmp_path)).stdout == "2\n"


def test_a_fork_waits_before_it_stops_other_threads_from_logging():
    code = """
        import faulthandler, logging, os, threading, time
        from ndgrad.core.critical import critical_section
        faulthandler.dump_traceback_later(20, exit=True)
        inside = threading.Event()
        def compile():
            with critical_section():
                inside.set()
                time.sleep(0.3)
                logging.getLogger("new").debug("as Numba does")
        threading.Thread(target=compile).start()
        inside.wait()
        if not os.fork():
            os._exit(0)
        print("forked")
    """
    assert run(code).stdout == "forked\n"


def test_a_process_exits_cleanly_while_its_workers_still_watch_for_jobs():
    core = min(os.sched_getaffinity(0))
    pin = f"import os; os.sched_setaffinity(0, [{core}])\n"
    work = "mx.set_num_threads(2); x = mx.nd.ones((512, 512)); [x.softmax() for _ in range(5)]"
    run(work)
    # Each time that a worker yields, the rival takes the core, so its watch outlasts the program.
    with subprocess.Popen([sys.executable, "-c", pin + "while True: pass"]) as rival:
        try:
            assert run(pin + work, MALLOC_PERTURB_="85").stderr == ""
        finally:
            rival.kill()


def test_workers_do_not_outlive_a_killed_parent():
    code = """
        import multiprocessing, time
        for _ in mx.gluon.data.DataLoader(list(range(99)), 2, num_workers=2):
            print(*[p.pid for p in multiprocessing.active_children()], flush=True)
            time.sleep(60)
    """

    def is_alive(pid):
        try:
            return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
        except OSError:
            return False

    with subprocess.Popen(command(code), stdout=subprocess.PIPE, text=True) as parent:
        workers = parent.stdout.readline().split()
        parent.kill()
    deadline = time.monotonic() + 30
    while any(map(is_alive, workers)) and time.monotonic() < deadline:
        time.sleep(0.05)
    assert list(map(is_alive, workers)) == [False, False]


def test_workers_follow_the_start_method_of_the_program():
    code = """
        import multiprocessing
        multiprocessing.set_start_method("spawn")
        data = mx.gluon.data.ArrayDataset(mx.nd.arange(4))
        print(sum(float(x.sum()) for x in mx.gluon.data.DataLoader(data, 2, num_workers=1)))
        try:
            list(mx.gluon.data.DataLoader(data.transform(lambda x: x), 2, num_workers=1))
        except mx.MXNetError as error:
            print("can be pickled" in str(error))
    """
    assert run(code).stdout == "6.0\nTrue\n"


def test_a_save_clears_abandoned_drafts_but_not_those_in_use(tmp_path):
    (tmp_path / f".ndgrad-{'0' * 16}.tmp").write_bytes(b"left by a killed save")
    with disk.replacing("save", tmp_path / "slow") as stream:
        nd.save(tmp_path / "quick", nd.ones(1))
        stream.write(b"whole")
    assert sorted(os.listdir(tmp_path)) == ["quick", "slow"]


def test_a_save_syncs_its_folder_after_the_rename(tmp_path, monkeypatch):
    synced = []
    monkeypatch.setattr(
        os, "fsync", lambda fd: synced.append((os.fstat(fd).st_ino, os.listdir(tmp_path)))
    )
    nd.save(tmp_path / "a", nd.ones(1))
    assert synced[-1] == (tmp_path.stat().st_ino, ["a"])


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="the setting is glibc's")
def test_freed_memory_is_kept_only_up_to_the_limit():
    code = """
        resident = lambda: int(open("/proc/self/statm").read().split()[1]) >> 8
        mx.nd.ones(100000).sum()
        before = resident()
        large, small = zip(*[(mx.nd.ones(2_500_000), mx.nd.ones(50_000)) for _ in range(90)])
        del large
        print(resident() - before)
    """
    assert int(run(code).stdout) < 600


def test_inspect_into_a_closed_pipe_ends_quietly(tmp_path):
    nd.save(tmp_path / "a", [nd.ones(1)] * 400)
    read, write = os.pipe()
    os.close(read)
    inspect = [sys.executable, "-m", "ndgrad", "inspect", tmp_path / "a"]
    done = subprocess.run(inspect, stdout=write, stderr=subprocess.PIPE)
    os.close(write)
    assert done.stderr == b""
