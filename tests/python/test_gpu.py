"""A DLPack array in the memory of the simulated device, as CuPy or PyTorch would hand one over."""

import ctypes
import os
import subprocess
import sys

import dnmf
import numpy as np
import pytest
from numpy.testing import assert_allclose

CUDA, HOST_TO_DEVICE = 2, 1


class Tensor(ctypes.Structure):
    """The first fields of DLPack's DLManagedTensor."""

    _fields_ = [("data", ctypes.c_void_p), ("device_type", ctypes.c_int32)]


class OnDevice:
    """It has NumPy describe the array, and points that description at the device's copy."""

    def __init__(self, x, data):
        self.x, self.data, self.shape, self.dtype = x, data, x.shape, x.dtype

    def __dlpack_device__(self):
        return CUDA, 0

    def __dlpack__(self, **_):
        capsule = self.x.__dlpack__()
        pointer_of = ctypes.pythonapi.PyCapsule_GetPointer
        pointer_of.restype, pointer_of.argtypes = (
            ctypes.c_void_p,
            [ctypes.py_object, ctypes.c_char_p],
        )
        tensor = Tensor.from_address(pointer_of(capsule, b"dltensor"))
        tensor.data, tensor.device_type = self.data, CUDA
        return capsule


def fit_on_the_simulated_device():
    # The command's module finds the CPU's kernels among the global symbols.
    ctypes.CDLL(sys.modules["dnmf._engine"].__file__, ctypes.RTLD_GLOBAL)
    cuda = ctypes.CDLL(os.environ["DNMF_CUDA_MODULE"])
    a = np.random.default_rng(0).random((120, 70))
    steps = {"k": 3, "solver": "hals", "iterations": 4}
    expected = dnmf.fit(a, device="cpu", **steps)
    for x in (a, np.asfortranarray(a, np.float32)):
        data, size = ctypes.c_void_p(), ctypes.c_size_t(x.nbytes)
        assert cuda.cudaMalloc(ctypes.byref(data), size) == 0
        assert cuda.cudaMemcpy(data, ctypes.c_void_p(x.ctypes.data), size, HOST_TO_DEVICE) == 0
        on_device = OnDevice(np.zeros_like(x), data.value)
        for model in (dnmf.fit(on_device, **steps), dnmf.fit(x, device="cuda", **steps)):
            assert model.run["device"].startswith("cuda") and model.w.dtype == x.dtype
            assert_allclose(model.w, expected.w, atol=1e-3)
        assert_allclose(dnmf.fit(on_device, device="cpu", **steps).h, expected.h, atol=1e-3)
        assert_allclose(model.transform(on_device), model.transform(x), atol=1e-2)
        prepared = steps | {"prepare": "total=100,log1p,scale"}
        assert_allclose(dnmf.fit(on_device, **prepared).h, dnmf.fit(x, **prepared).h, atol=1e-2)


def test_an_array_on_the_device_is_fitted_there():
    module = os.environ.get("DNMF_SIMULATED_MODULE") or pytest.skip("it needs CUDA's headers")
    subprocess.run(
        [sys.executable, __file__], env=os.environ | {"DNMF_CUDA_MODULE": module}, check=True
    )


def test_without_a_gpu_it_says_why(script):
    printed = script(
        """
import dnmf
try:
    dnmf.fit([[1.0]], 1, device="cuda")
except ValueError as error:
    print(error)""",
        CUDA_VISIBLE_DEVICES="",
    )
    assert printed.startswith("no GPU can be used") and "can't load" not in printed


def test_whole_numbers_on_a_device_are_refused():
    with pytest.raises(ValueError, match="int64"):
        dnmf.fit(OnDevice(np.ones((2, 2), np.int64), 0), 1)


@pytest.mark.parametrize(
    ("library", "members"),
    [
        ("CuPy", {"__module__": "cupyx.scipy.sparse._csr"}),
        ("PyTorch", {"layout": "torch.sparse_csr"}),
    ],
)
def test_sparse_arrays_of_gpu_libraries_are_refused_by_name(library, members):
    with pytest.raises(ValueError, match=f"sparse {library} array"):
        dnmf.fit(type("Sparse", (), {"shape": (2, 2), **members})(), 1)


if __name__ == "__main__":
    fit_on_the_simulated_device()
