"""The names and arguments that the manual shows of the Python package."""

import inspect
from pathlib import Path

import dnmf
import pytest

HERE = Path(__file__).parent

# A function's arguments in their order, and then those that must be named.
ARGUMENTS = [
    (dnmf.fit, "x k", "comm verbose"),
    (dnmf.select, "x k", "comm verbose"),
    (dnmf.consensus, "x k", "comm verbose"),
    (dnmf.annotate, "adata k", "key verbose variable prepare runs"),
    (dnmf.load, "folder", "comm memory scratch"),
    (dnmf.plan, "x k", "comm"),
    (dnmf.info, "x", "comm"),
    (dnmf.convert, "x output", "comm verbose"),
    (dnmf.generate, "output k", "comm"),
    (dnmf.Model.transform, "self x", "verbose"),
    (dnmf.Model.save, "self folder", "format report top image_shape image_order"),
    (dnmf.Model.report, "self", "image_shape image_order"),
    (dnmf.Model.top, "self count of", ""),
    (dnmf.NMF, "n_components", "init solver beta_loss tol max_iter random_state verbose shuffle"),
    (dnmf.NMF, "n_components", "alpha_W alpha_H l1_ratio"),
    (dnmf.NMF.fit_transform, "self X y W H", ""),
    (dnmf.non_negative_factorization, "X W H n_components", "init update_H solver beta_loss tol"),
    (dnmf.non_negative_factorization, "X", "max_iter alpha_W alpha_H l1_ratio random_state"),
    (dnmf.non_negative_factorization, "X", "verbose shuffle"),
]


@pytest.mark.parametrize("function,in_order,by_name", ARGUMENTS)
def test_arguments_stay(function, in_order, by_name):
    names = list(inspect.signature(function).parameters)
    assert names[: len(in_order.split())] == in_order.split()
    assert set(by_name.split()) <= set(names)


def test_names_and_defaults_stay():
    for name in "rank w h w_spread h_spread run kept_ranks kept_columns rows".split():
        assert hasattr(dnmf.Model, name)
    assert issubclass(dnmf.ResultWarning, UserWarning) and dnmf.__version__[0].isdigit()
    assert (dnmf.NMF().solver, dnmf.NMF().tol, dnmf.NMF().max_iter) == ("auto", 1e-4, 200)


def test_every_pinned_flag_is_a_keyword():
    lines = [line.split() for line in (HERE / "flags.txt").read_text().splitlines()]
    flags = [(line[0], word) for line in lines for word in line[1:] if word.startswith("--")]
    assert len(flags) > 200
    for verb, flag in flags:
        function = dnmf.Model.transform if verb == "transform" else getattr(dnmf, verb, None)
        if function and flag not in ("--help", "--quiet", "--json", "--model"):
            assert flag[2:].replace("-", "_") in inspect.signature(function).parameters, verb
