"""A model described in plain values."""

from dataclasses import asdict
from typing import Any

from streamlr.model.model import Model


def model_facts(model: Model) -> dict[str, Any]:
    parts, dense = model.parts, model.parts.dense
    vectors = {"dimension": len(dense.centre), "index_id": dense.index_fingerprint, "index_path": dense.index_path}
    vectors["folded_words"] = None if dense.folded_hashes is None else len(dense.folded_hashes)
    return {
        "kind": "model",
        "id": model.fingerprint,
        "task": model.task,
        "labels": model.labels,
        "features": len(parts.keys),
        "nonzero_weights": parts.nonzero_weights(),
        "vectors": vectors if len(dense.centre) else None,
        "temperature": parts.temperature,
        "options": asdict(parts.recipe),
        "layout": parts.layout.as_facts(),
        "columns": parts.layout.describe_columns(),
        "training": parts.training,
    }
