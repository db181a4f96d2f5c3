"""The package shares a process with threads, signals, forks and other libraries."""

import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import dnmf
import numpy as np
import pytest
from threadpoolctl import threadpool_limits


def test_importing_and_fitting_need_only_numpy(script):
    loaded = script("""
import sys, dnmf
dnmf.fit([[1, 2], [3, 4]], 1).w
print(*sys.modules)""").split()
    assert not {"sklearn", "pandas", "narwhals", "mpi4py"} & set(loaded)


def test_the_engine_has_no_runpath_to_hide_condas_libraries():
    dynamic = subprocess.check_output(["readelf", "-d", sys.modules["dnmf._engine"].__file__])
    assert b"NEEDED" in dynamic and b"RUNPATH" not in dynamic and b"libmpi" not in dynamic


@pytest.mark.parametrize(
    "call",
    [
        "dnmf.fit(a, 8, iterations=10**9, tolerance=0)",
        "dnmf.fit(a.astype(int), 8, iterations=10**9, tolerance=0, memory='1M')",
        "dnmf.select(a, range(2, 40), iterations=10**9, tolerance=0)",
        "NMF(8, solver='mu', tol=0, max_iter=10**9).fit(a)",
    ],
)
def test_another_thread_runs_and_its_ctrl_c_is_heard(script, call):
    assert "heard" in script(f"""
import os, signal, threading, dnmf, numpy as np
from dnmf import NMF
signal.signal(signal.SIGINT, signal.default_int_handler)
a = 9 * np.random.default_rng(0).random((2000, 300))
try:
    threading.Timer(0.5, os.kill, (os.getpid(), signal.SIGINT)).start()
    {call}
except KeyboardInterrupt:
    print("heard", dnmf.fit(a, 2, iterations=2))""")


def test_threads_fit_side_by_side(a):
    def h(seed):
        return dnmf.fit(a, 3, seed=seed, start="nndsvda" if seed % 2 else "random").h

    with ThreadPoolExecutor(4) as pool:
        assert np.array_equal(list(pool.map(h, range(8))), [h(seed) for seed in range(8)])


def test_a_forked_child_has_threads_of_its_own(script):
    printed = script("""
import multiprocessing, dnmf, numpy as np
def threads(seed):
    a = np.random.default_rng(seed).random((4000, 500))
    return dnmf.fit(a, 8, iterations=3, threads=2).run["plan"]["threads"]
print(threads(0))
with multiprocessing.get_context("fork").Pool(2) as pool:
    print(*pool.map(threads, range(2)))""")
    assert printed.split() == ["2"] * 3


def test_the_engine_loads_beside_an_older_libgomp():
    """PyTorch 2.6 loads one that has nothing of OpenMP 5."""
    needs = subprocess.check_output(["readelf", "-V", sys.modules["dnmf._engine"].__file__])
    assert not re.search(rb"OMP_[5-9]", needs)


def test_a_forked_child_does_without_threads_that_could_not_be_ended(script):
    printed = script("""
import importlib.util, multiprocessing, sys, numpy as np
package = importlib.util.find_spec("dnmf").submodule_search_locations
found = importlib.machinery.PathFinder.find_spec("dnmf._engine", package)
engine = sys.modules["dnmf._engine"] = importlib.util.module_from_spec(found)
found.loader.exec_module(engine)
engine.can_end_idle_threads = False
import dnmf
def threads(seed):
    a = np.random.default_rng(seed).random((4000, 500))
    return dnmf.fit(a, 8, iterations=3, threads=2).run["plan"]["threads"]
print(threads(0))
with multiprocessing.get_context("fork").Pool(1) as pool:
    print(*pool.map(threads, range(1)))""")
    assert printed.split() == ["2", "1"]


def test_threadpoolctls_limit_is_honoured(rng, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")  # so that no quota of this machine's has a say
    a = rng.random((4000, 500))
    for limit in (1, 2):
        with threadpool_limits(limit):
            assert dnmf.fit(a, 8, iterations=2).run["plan"]["threads"] == limit


def test_only_verbose_prints(a, capfd):
    dnmf.fit(a, 3)
    assert capfd.readouterr() == ("", "")
    dnmf.fit(a, 3, iterations=20, tolerance=0, verbose=True)
    assert re.search(r"\[#{20}\] iteration 20, error", capfd.readouterr().err)
    dnmf.NMF(3, verbose=1, solver="mu").fit(a)
    assert re.search(r"\[#+\.+\] iteration 10", capfd.readouterr().err)


def test_too_little_memory_is_a_memory_error(script):
    assert "out of memory" in script("""
import resource, dnmf, numpy as np
a = np.broadcast_to(np.float32(1), (100_000, 100_000))
resource.setrlimit(resource.RLIMIT_AS, (8 << 30, 8 << 30))
try:
    dnmf.fit(a, 1, memory="1000G")
except MemoryError as error:
    print(error)""")
