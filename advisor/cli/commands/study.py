"""advisor study: show and set what holds for a whole study."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

import typer

from ...data.display import Summary
from ...data.quantities import format_quantity
from ...data.settings import Settings
from ...errors import AdvisorError
from ..options import SizeList, read_size_options
from ..output import Json, print_json, show
from ..sources import find_study


def _setting(meaning: str) -> Any:
    return typer.Option(metavar="VALUE", help=meaning)


def study(
    store: Annotated[
        str | None, typer.Argument(help="A folder or a SQL URL. Default: the default store.")
    ] = None,
    name: Annotated[str | None, typer.Option("--study", help="The study; a new name starts one.")] = None,
    file: Annotated[Path | None, typer.Option(help="A YAML file of settings. Options override it.")] = None,
    unit: Annotated[str | None, _setting("What the data sizes count: tokens or examples.")] = None,
    classes: Annotated[str | None, _setting("Vocabulary size or number of classes.")] = None,
    ceiling: Annotated[str | None, _setting("The loss of a model that has learned nothing.")] = None,
    flops_factor: Annotated[str | None, _setting("FLOPs per parameter and unit seen.")] = None,
    tolerance: Annotated[str | None, _setting("The share of the loss not worth training on for.")] = None,
    target_unique: Annotated[str | None, _setting("The big run's unique data.")] = None,
    target_compute: Annotated[str | None, _setting("The big run's FLOPs.")] = None,
    params_convention: Annotated[str | None, _setting("total, trainable or non_embedding.")] = None,
    size: SizeList = None,
    keep_text: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Store this hyperparameter's text; repeatable.")
    ] = None,
    clear: Annotated[list[str] | None, typer.Option(metavar="SETTING", help="Forget a setting.")] = None,
    as_json: Json = False,
) -> None:
    """Show a study's settings, or change them."""
    from ...api.study import Study

    options = {
        "unit": unit,
        "classes": classes,
        "ceiling": ceiling,
        "flops_factor": flops_factor,
        "tolerance": tolerance,
        "target_unique": target_unique,
        "target_compute": target_compute,
        "params_convention": params_convention,
        "sizes": read_size_options(size),
        "keep_text": keep_text or None,
    }
    changes = _read_yaml(file) if file else {}
    changes |= {setting: value for setting, value in options.items() if value is not None}
    changes |= {setting.replace("-", "_"): None for setting in clear or ()}
    chosen = Study(store, name) if changes and name else find_study(store, name)
    settings = chosen.configure(**changes) if changes else chosen.settings
    if as_json:
        print_json({"study": chosen.name, **asdict(settings)})
    else:
        rows = [{"setting": setting, "value": value} for setting, value in _rows(settings)]
        show(Summary(f"{chosen.name} in {chosen.store.location}", rows))


def _read_yaml(path: Path) -> dict[str, Any]:
    import yaml

    try:
        content = yaml.safe_load(path.read_bytes())
    except yaml.YAMLError as error:
        raise AdvisorError(f"{path} is not valid YAML: {' '.join(str(error).split())}") from None
    if not isinstance(content, dict):
        raise AdvisorError(f"{path} must hold settings by name, such as `classes: 50257`")
    return {str(setting): value for setting, value in content.items()}


def _rows(settings: Settings) -> list[tuple[str, object]]:
    rows: list[tuple[str, object]] = [
        (setting, format_quantity(value) if value and setting.startswith("target") else value)
        for setting, value in asdict(settings).items()
        if setting not in ("sizes", "keep_text")
    ]
    rows.append(("keep_text", ", ".join(settings.keep_text) or None))
    return rows + [
        (f"size {s.name}", f"{format_quantity(s.params)} {s.config or ''}") for s in settings.sizes
    ]
