"""Functions of the Python API that join several layers."""

from typing import Any

from streamlr.model.model import Model, load
from streamlr.options import InputOptions, expect_no_others
from streamlr.reading import preview as previewing
from streamlr.reading.labels import Targets
from streamlr.reading.records import Request
from streamlr.system.kinds import PathName


def preview(
    source: Any, model: Model | PathName | None = None, multi_label: bool | None = None, **options: Any
) -> dict[str, Any]:
    """How the source would be read, from its first rows. The options and the keys are those of `streamlr preview`."""
    reading = InputOptions.take(options)
    expect_no_others(options)
    request, is_multi_label = Request(reading), reading.implies_multi_label
    if model is not None:
        model = model if isinstance(model, Model) else load(model)
        request, is_multi_label = model.request(reading), model.head.targets is Targets.SEVERAL_LABELS
    if multi_label is not None:
        is_multi_label = multi_label
    return previewing.preview(source, request, Targets.SEVERAL_LABELS if is_multi_label else Targets.ONE_LABEL)
