"""What explain and info print."""

from typing import Any

from streamlr.display.training import training_summary
from streamlr.options import Recipe
from streamlr.system.terminal import Rows, printable, table


def explanation(result: dict[str, Any], top: int) -> str:
    shown, rest = result["shares"][:top], result["shares"][top:]
    rows: Rows = [("feature", "kind", "share"), *(tuple(entry.values()) for entry in shown)]
    rows += [(f"({len(rest):,} more)", "", sum(entry["share"] for entry in rest))] if rest else []
    rows += [("(bias)", "", result["bias"]), ("score", "", result["score"])]
    if result["label"] is None:
        return table(rows)
    lines = [f"{printable(result['label'])}, with probability {result['probability']:.6f}", "", table(rows)]
    if flip := result["flip"]:
        words = printable(", ".join(flip["remove"]))
        lines += [
            "",
            f"Without these it would be {printable(flip['label'])}: {words}"
            + ("" if flip["fewest"] else " (fewer might do)"),
        ]
    return "\n".join(lines)


def strongest_features(features: dict[str, list[dict[str, Any]]]) -> str:
    return "\n\n".join(
        table([(label, "weight"), *(("  " + e["feature"], e["weight"]) for e in entries)])
        for label, entries in features.items()
    )


def description(facts: dict[str, Any]) -> str:
    nested = ("labels", "vectors", "options", "layout", "columns", "training")
    rows: Rows = [(name.replace("_", " "), printable(value)) for name, value in facts.items() if name not in nested]
    if facts["kind"] == "index":
        return table(rows)
    rows.append(("labels", ", ".join(facts["labels"][:30]) + ", ..." * (len(facts["labels"]) > 30) or None))
    if facts["options"] is None:
        return f"{table(rows)}\n\nConverted from a model that was trained on {facts['training']['rows']:,} rows."
    options = Recipe.take(dict(facts["options"])).changed()
    layout = {name: value for name, value in (facts["layout"] | (facts["layout"]["dialect"] or {})).items() if value}
    rows.append(("options", ", ".join(f"{name}={value}" for name, value in options.items())))
    rows.append(("layout", ", ".join(f"{name}={value!r}" for name, value in layout.items() if name != "dialect")))
    history = facts["training"]["history"]
    losses = table(
        [[name.replace("_", " ") for name in history[0]], *(list(entry.values()) for entry in history[-30:])]
    )
    return f"{table(rows)}\n\n{training_summary(facts)}\n\n{losses}"
