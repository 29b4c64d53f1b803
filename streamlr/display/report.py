"""The evaluation as one page that needs no other file and runs no script."""

import base64
import io
import os
from collections.abc import Sequence
from html import escape
from importlib.resources import files
from typing import Any

from streamlr.display import evaluation as tables
from streamlr.display import plots
from streamlr.evaluation.evaluate import Mistake
from streamlr.model.explaining import Explanation, strongest
from streamlr.model.model import Model
from streamlr.system.terminal import Rows, printable

_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"


def _table(rows: Rows, has_heading: bool = True) -> str:
    if not rows:
        return ""
    numeric = [any(not isinstance(row[i], str) for row in rows) for i in range(len(rows[0]))]

    def line(row: Sequence[Any], tag: str) -> str:
        kinds = (' class="number"' * is_number for is_number in numeric)
        return (
            "<tr>"
            + "".join(f"<{tag}{kind}>{escape(printable(cell))}</{tag}>" for cell, kind in zip(row, kinds, strict=True))
            + "</tr>"
        )

    lines = (line(row, "th" if has_heading and number == 0 else "td") for number, row in enumerate(rows))
    return '<div class="scroll"><table>' + "\n".join(lines) + "</table></div>"


def _image(name: str, figure: Any) -> str:
    plots.save(figure, file := io.BytesIO(), "plot.svg")
    kind = "wide" if figure.get_figwidth() > 7 else "narrow"
    source = "data:image/svg+xml;base64," + base64.b64encode(file.getvalue()).decode()
    return f'<img class="{kind}" alt="{name.replace("_", " ")} plot" src="{source}">'


def _highlighted(model: Model, mistake: Mistake) -> str:
    explanation = Explanation(model, mistake.text, mistake.predicted if model.labels else None)
    largest, pieces, written = max(map(abs, explanation.token_shares), default=0) or 1, [], 0
    for (start, end), share in zip(explanation.spans(), explanation.token_shares, strict=True):
        if abs(share) > 0.08 * largest and start >= written:
            pieces.append(escape(mistake.text[written:start]))
            side, strength = "for" if share > 0 else "against", 0.7 * abs(share) / largest
            attributes = f'class="{side}" style="--strength:{strength:.2f}" title="{share:+.3f}"'
            pieces.append(f"<span {attributes}>{escape(mistake.text[start:end])}</span>")
            written = end
    return "".join(pieces) + escape(mistake.text[written:])


def _mistakes(model: Model, mistakes: list[Mistake]) -> str:
    towards = "the wrong label" if model.labels else "a higher number"
    blocks = [
        f'<p class="aside">Words that pushed <span class="for">towards {towards}</span> '
        'and <span class="against">away from it</span>.</p>'
    ]
    for mistake in mistakes:
        chance = f" with probability {mistake.severity:.3f}" if model.labels else ""
        verdict = f"Predicted <b>{escape(mistake.predicted)}</b>{chance}, but labelled <b>{escape(mistake.true)}</b>"
        blocks.append(f'<div class="mistake"><p>{verdict}</p><p dir="auto">{_highlighted(model, mistake)}</p></div>')
    return "\n".join(blocks) if mistakes else ""


def report_page(
    model: Model, name: str, inputs: Sequence[str], metrics: dict[str, Any], mistakes: list[Mistake]
) -> bytes:
    images = (_image(*plot) for plot in plots.evaluation_plots(metrics, model.history).items())
    features: Rows = [
        (label, "  \u00b7  ".join(e["feature"] for e in entries))
        for label, entries in strongest(model, 12).items()
        if entries
    ]
    sources = ", ".join(os.path.basename(os.path.abspath(path)) for path in inputs)
    has_labels = bool(model.labels)
    sections = {
        "Overall": _table(tables.headline_rows(metrics), has_heading=False),
        "Plots": '<div class="plots">' + "\n".join(images) + "</div>",
        "By label": _table(tables.class_rows(metrics)) + _table(tables.threshold_rows(metrics)) if has_labels else "",
        "Confusions": _table(tables.confusion_rows(metrics)),
        "Strongest features": _table(features, has_heading=False),
        "Most confident mistakes": _mistakes(model, mistakes),
    }
    page = [
        '<!DOCTYPE html>\n<html lang="en"><head><meta charset="utf-8">',
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        f"<title>{escape(name)}: evaluation</title>",
        f"<style>{files('streamlr.display').joinpath('report.css').read_text()}</style></head><body>",
        f'<h1>{escape(name)}</h1><p class="aside">Evaluated on {escape(sources)}</p>',
        *(f"<h2>{title}</h2>\n{body}" for title, body in sections.items() if body),
        "</body></html>\n",
    ]
    return "\n".join(page).encode(errors="replace")
