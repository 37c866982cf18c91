"""A run in words."""

from .arrays import Points
from .quantities import epochs_text, format_quantity


def model_text(params: float, choice: str | None) -> str:
    return choice or f"{format_quantity(params)} parameters"


def point_text(run: Points, unit: str) -> str:
    """The first of these runs: its model, its length, and its data or its sources."""
    model = model_text(float(run.params[0]), str(run.choices[0]))
    if not run.sources:
        return f"{model} on {format_quantity(run.unique[0])} unique {unit} for {epochs_text(run.epochs[0])}"
    shares = (
        f"{name} at weight {run.sources[name].weight[0]:.3g}" + (f" ({epochs_text(x[0])})" if x[0] else "")
        for name, x in run.source_epochs.items()
    )
    return f"{model} on {format_quantity(run.seen[0])} {unit}, with {' and '.join(shares)}"
