"""Three processes, through mpi4py."""

import os
import subprocess
import sys

import dnmf
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose

STEPS = {"k": 3, "iterations": 10, "tolerance": 0}


def rows_of_their_own(comm, a):
    whole = dnmf.fit(a, **STEPS)
    for cuts in ([30, 60], [7, 7], [0, 89]):
        mine = np.split(np.arange(90), cuts)[comm.rank]
        for form in (np.asarray, sp.csr_array, lambda x: x.astype(">f8")):
            part = dnmf.fit(form(a[mine]), comm=comm, **STEPS)
            assert list(part.rows) == list(mine)
            assert_allclose(part.w, whole.w[mine], atol=1e-8)
            assert_allclose(part.h, whole.h, atol=1e-8)


def labels_weights_and_saving(comm, a):
    frame = pd.DataFrame(a).add_prefix("c").add_prefix("r", axis=0)
    mine, weights = slice(30 * comm.rank, 30 * comm.rank + 30), 1 + a[::-1]
    options = {"prepare": "variable=20", **STEPS}
    part = dnmf.fit(frame[mine], weights=weights[mine], comm=comm, **options)
    whole = dnmf.fit(frame, weights=weights, **options)
    pd.testing.assert_frame_equal(part.w, whole.w[mine], atol=1e-7)
    pd.testing.assert_frame_equal(
        part.transform(frame[mine]), whole.transform(frame)[mine], atol=1e-5
    )
    part.save("model")
    pd.testing.assert_frame_equal(dnmf.load("model").w, whole.w, atol=1e-7)
    shared = dnmf.load("model", comm=comm)
    pd.testing.assert_frame_equal(shared.w, part.w)


def frames_that_each_process_numbers_from_0(comm, a):
    mine = np.array_split(a, 3)[comm.rank]
    known = np.random.default_rng(comm.rank).random(mine.shape) > 0.1
    x = pd.DataFrame(np.where(known, mine, 50)).sort_values(0)
    model = dnmf.fit(x, 3, mask=pd.DataFrame(known), comm=comm)
    assert model.w.index.equals(x.index)
    assert np.abs(model.w.to_numpy() @ model.h.to_numpy() - mine[x.index]).max() < 0.1


def a_file_in_any_layout(comm, a):
    dnmf.convert(np.array_split(a, 3)[comm.rank], "a.npy", comm=comm)
    whole = dnmf.fit(a, **STEPS)
    for partition in ("row", "column"):
        part = dnmf.fit("a.npy", comm=comm, partition=partition, precision="float64", **STEPS)
        assert_allclose(part.h, whole.h, atol=1e-8)
        assert_allclose(part.w, whole.w[part.rows], atol=1e-8)


def a_search_on_some_of_the_processes(comm, a):
    some = comm.Split(comm.rank // 2)
    mine = np.array_split(a, some.size)[some.rank]
    assert dnmf.select(mine, range(2, 5), comm=some).h.shape == (3, 40)


def one_processs_mistake_is_raised_on_all(comm, a):
    frame = pd.DataFrame(a).add_prefix("c")
    for usual, odd, options, message in [
        (a, -a, {}, "negative"),
        (a, a[0], {}, "shape"),
        (a, a[:, 1:], {}, "39"),
        (a, a.astype("f4"), {}, "float64.*float32"),
        (a, sp.csr_array(a), {}, "csr"),
        (frame, frame.iloc[:, ::-1], {}, "columns.*0 and 1"),
        (a, a, {"seed": 1}, "`seed`"),
        (a, a, {"prepare": "log1p"}, "`prepare`"),
        (a, a, {"mask": a}, "`mask`"),
        (a, a, {"seed": "x"}, "`seed`"),
    ]:
        with pytest.raises(ValueError, match=message):
            dnmf.fit(
                odd if comm.rank == 1 else usual,
                2,
                comm=comm,
                **(options if comm.rank == 1 else {}),
            )


CASES = [
    rows_of_their_own,
    labels_weights_and_saving,
    frames_that_each_process_numbers_from_0,
    a_file_in_any_layout,
    a_search_on_some_of_the_processes,
    one_processs_mistake_is_raised_on_all,
]


@pytest.mark.parametrize("case", CASES)
def test_on_three_processes(case, tmp_path):
    launcher = [os.environ.get("MPIEXEC", "mpirun"), "-n", "3"]
    program = [sys.executable, "-m", "mpi4py", __file__, case.__name__]
    subprocess.run(launcher + program, cwd=tmp_path, check=True, timeout=200)


if __name__ == "__main__":
    from mpi4py import MPI

    rng = np.random.default_rng(0)
    planted = rng.random((90, 3)) ** 4 @ rng.random((3, 40)) ** 4 + 0.01 * rng.random((90, 40))
    globals()[sys.argv[1]](MPI.COMM_WORLD, planted)
