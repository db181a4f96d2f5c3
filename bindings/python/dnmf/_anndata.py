"""A model's results, in the places where scanpy's tools keep theirs."""

import json
from typing import Any

import numpy as np

from ._model import Model
from ._sources import is_instance


def check_annotable(data: Any, settings: dict[str, Any]) -> None:
    if not is_instance(data, "anndata", "AnnData"):
        raise ValueError(f"annotate takes an AnnData, not {type(data).__name__}: use `fit`")
    is_elsewhere = str(settings.get("variable")).startswith(("raw/", "obsm/"))
    if is_elsewhere or settings.get("transpose") or "row_labels" in settings:
        raise ValueError(
            "annotate needs the AnnData's own observations and variables, from X or a layer: use"
            " `fit` for any other matrix"
        )


def write_results(data: Any, model: Model, key: str) -> None:
    if model.rank == 0:
        raise ValueError("no rank was found, so the AnnData is unchanged: `select` gives a report")
    w = model.w if len(model.w) == data.n_obs else model.w.reindex(data.obs_names)
    loadings = np.zeros((data.n_vars, model.rank), w.to_numpy().dtype)
    loadings[model.kept_columns] = model.h.to_numpy().T
    data.obsm[f"X_{key}"] = w.to_numpy(copy=True)
    data.varm[key] = loadings
    # An .h5ad file can hold no list of dictionaries, so the whole record is kept as its text.
    run = model.run
    data.uns[key] = {
        **{
            name: run[name]
            for name in ("rank", "loss", "relative_error", "stability")
            if run.get(name) is not None
        },
        "components": list(w.columns),
        "params": {
            name: value for name, value in run["settings"].items() if value not in (None, "")
        },
        "run": json.dumps(run),
    }
