"""Fast, distributed and out-of-memory non-negative matrix factorisation, A ≈ W H.

`NMF`, `MiniBatchNMF` and `non_negative_factorization` stand in for scikit-learn's.
`fit`, `select` and `consensus`
do all that the dnmf command does, and give a `Model`.
"""

from typing import TYPE_CHECKING

from ._library import engine as _compiled
from ._messages import ResultWarning
from ._model import Model, load
from ._verbs import annotate, attribute, consensus, convert, fit, generate, info, plan, select

__version__: str = _compiled.version
__all__ = [
    "NMF",
    "MiniBatchNMF",
    "Model",
    "ResultWarning",
    "annotate",
    "attribute",
    "consensus",
    "convert",
    "fit",
    "generate",
    "info",
    "load",
    "non_negative_factorization",
    "plan",
    "select",
]

if TYPE_CHECKING:
    from ._estimator import NMF, non_negative_factorization
    from ._minibatch import MiniBatchNMF
else:

    def __getattr__(name: str) -> object:
        """Importing scikit-learn takes a second, so it waits until the estimator is wanted."""
        if name == "MiniBatchNMF":
            from ._minibatch import MiniBatchNMF

            return MiniBatchNMF
        if name not in ("NMF", "non_negative_factorization"):
            raise AttributeError(f"module 'dnmf' has no attribute {name!r}")
        from . import _estimator

        return getattr(_estimator, name)

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
