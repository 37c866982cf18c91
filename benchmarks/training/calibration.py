"""Learn `auto`'s priors and residual process across sweeps, and write them to its calibration.json.

Each step fits a few random parts of random sweeps and follows the gradient of the error on the rest, taken
through the linearised surface. A pull towards calibration_start.json keeps the result from fitting these
sweeps alone.

To add a term to the form:
1. Write it in `AutoForm.formula`, and name its constants in `CONSTANTS`.
2. Give each constant a row, with `base` and `spread`, under "priors" in both JSON files. `auto` then works.
3. If the form errs more where the term is large, name its amplitude in `TERMS` and give it entries under
   "amplitudes", "noise" and "drift". Entries of those tables that start at zero stay zero.
4. If no question here shows the term, add a kind to `SHARES` and `questions`. Then run this.
"""

import hashlib
import json
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import torch

from advisor.api.evidence import evidence_for
from advisor.api.tables import select_runs
from advisor.fitting.gaussian_process import JITTER
from advisor.fitting.holdout import extrapolation_holdouts, largest, repeats_data
from advisor.forecast.surface.auto.calibration import (
    CONSTANTS,
    FILE,
    OF_EACH_SOURCE,
    OF_MIXTURES,
    TABLES,
    TRAITS,
    Calibration,
)
from advisor.forecast.surface.auto.form import CEILING_SPREAD, prior_rows
from advisor.forecast.surface.auto.inference import fit_auto
from tests import synthetic

from ..options import grid_files, parser
from ..sweeps import tables

START = Calibration.read(Path(__file__).with_name("calibration_start.json"))
BATCH, RATE = 8, 0.035
# Each study rescales the process and undoes what the gradient asks of it, so that is pulled back harder.
PULL = dict.fromkeys(TABLES, 0.05) | {"priors": 0.005, "log_factors": 0.005}
# How far a unit of shift moves the dependence on a trait, where that differs from most traits'.
PRIOR_UNITS = {"base": 1.0, "one size": 2.0, "pretrained": 1.2, "mixture": 1.0}
FACTOR_UNITS = {"base": 1.5, "large models": 0.7, "steepness": 0.7, "one size": 1.5, "pretrained": 1.0}
MOST_FITTED, MOST_SCORED = 140, 60
# How often each kind of question is drawn. Sweeps from published laws with random constants keep the priors
# open to exponents unlike the real ones.
SHARES = {
    "public multi-epoch": 0.13,
    "public single-epoch": 0.09,
    "small multi-epoch": 0.19,
    "small single-epoch": 0.08,
    "one length": 0.09,
    "other epochs": 0.04,
    "more data": 0.12,
    "fine-tunes": 0.08,
    "mixtures": 0.07,
    "synthetic": 0.03,
    "synthetic fine-tunes": 0.05,
    "synthetic mixtures": 0.03,
}
# The 90% interval aims higher here, since new sweeps are covered less than these. It aims highest for sweeps
# of one length, all of whose forecasts can err together, and lowest for single-epoch ones, where the
# questions about a few cheap runs would otherwise make those about a whole sweep too wide. Fine-tunes and
# mixtures aim high too, since their sweeps are of few tasks.
COVERAGE = dict.fromkeys(SHARES, 0.925) | {"one length": 0.95, "more data": 0.935}
COVERAGE |= {"public single-epoch": 0.865, "small single-epoch": 0.9}
COVERAGE |= {"fine-tunes": 0.99, "synthetic fine-tunes": 0.985, "mixtures": 0.95}
COVERAGE_WEIGHT = 60
# Towards the first stage: of the drift and the base of each factor, and of a factor's dependence on traits.
COVERAGE_PULL, TRAIT_PULL = 0.002, 0.012
# The share of a grid's questions that are about one of its models alone, as in a fine-tune.
ONE_SIZE = 0.08
OWN = ("trained for this project", "the project's own")
CREDITS = {
    "chinchilla": ("Hoffmann et al. 2022; Besiroglu et al. 2024", "none stated"),
    "gadre_c4": ("Gadre et al. 2024", "MIT"),
    "gemstones": ("McLeish et al. 2025", "MIT"),
    "muennighoff_c4": ("Muennighoff et al. 2023", "Apache-2.0"),
    "olmo_ladder": ("Bhagia et al. 2024", "Apache-2.0"),
    "porian_refinedweb": ("Porian et al. 2024", "MIT"),
    "qin_wd0.1": ("Qin, Hamidieh and Alvarez-Melis 2026", "Apache-2.0"),
    "qin_wd1.6": ("Qin, Hamidieh and Alvarez-Melis 2026", "Apache-2.0"),
    "m4": ("Alabdulmohsin et al. 2022, via DongWooLee-Eli/nslpfn", "MIT"),
    "finetune_sizes": ("Lin et al. 2024", "Apache-2.0"),
    "zhou_wikitext": ("Zhou et al. 2026", "none stated"),
    "marin_starcoder": ("marin-community/marin", "Apache-2.0"),
}


def shifted(shift):
    """START moved by `shift`, whose units make one learning rate suit every entry."""
    start = {name: torch.tensor(getattr(START, name)) for name in TABLES}
    moved = {name: x * torch.exp(1.5 * shift[name]) for name, x in start.items()}
    means, spreads = start["priors"][:, :-1], start["priors"][:, -1:]
    units = spreads * torch.tensor([PRIOR_UNITS.get(trait, 0.6) for trait in TRAITS])
    ratio = TRAITS.index("params per unique")
    units[:, ratio] = 0.3 * (means[:, ratio] != 0)
    # Two sweeps of mixtures cannot show what their constants depend on, and only some priors follow the pace.
    units[[CONSTANTS.index(name) for name in (*OF_MIXTURES, *OF_EACH_SOURCE)], 1:] = 0
    units[:, TRAITS.index("pace")] *= means[:, TRAITS.index("pace")] != 0
    # A source's worth is high to its own loss and low to others, so its prior stays between the two.
    units[CONSTANTS.index("worth")] = 0
    by = shift["priors"]
    moved["priors"] = torch.hstack([means + units * by[:, :-1], spreads * torch.exp(0.35 * by[:, -1:])])
    units = torch.tensor([FACTOR_UNITS.get(trait, 0.5) for trait in TABLES["log_factors"][1]])
    moved["log_factors"] = start["log_factors"] + shift["log_factors"] * units
    return moved


def load(table):
    runs = select_runs(table.drop(columns=["score", "score_name", "mode"], errors="ignore"))
    return evidence_for(runs, "auto"), runs.settings.uninformed_loss


def part_of_grid(evidence, ceiling, rng):
    """Rows to fit and rows to score: most of a sweep, a handful of runs, a cheap corner or a dear one."""
    sizes, counts = np.unique(evidence.points.params, return_counts=True)
    if rng.random() < ONE_SIZE and counts.max() >= 18:
        evidence = evidence[evidence.points.params == rng.choice(sizes[counts >= 18])]
    points = evidence.points
    holdouts = extrapolation_holdouts(points, rng.uniform(0.08, 0.3))
    held, kind = holdouts[rng.choice(list(holdouts))], rng.random()
    if kind > 0.93:
        held = largest(1 / (points.seen if rng.random() < 0.6 else points.params), rng.uniform(0.1, 0.4))
    pool = rng.permutation(np.flatnonzero(~held))
    if kind < 0.58 or kind > 0.93:
        rows = pool[: round(len(pool) * rng.uniform(0.8, 1))]
    elif kind < 0.75:
        rows = pool[: rng.integers(8, 30)]
        held = held if rng.random() < 0.5 else ~np.isin(np.arange(len(points)), rows)
    else:
        held = largest(points.work)
        pool = np.flatnonzero(~held)
        order = np.log(points.work[pool]) * rng.uniform(0.1, 1) + rng.normal(0, 1.5, len(pool))
        pool = pool[np.argsort(order)]
        affordable = np.cumsum(points.work[pool]) < rng.uniform(0.02, 0.12) * points.work[pool].sum()
        rows = rng.permutation(pool[affordable])[: rng.integers(12, 80)]
    return evidence[rows[:MOST_FITTED]], evidence[np.flatnonzero(held)], ceiling


def one_length(by_length, ends, ceiling, rng):
    """Some curves of one planned length, and the finished runs of the others."""
    epochs = rng.choice(list(by_length))
    curves = by_length[epochs]
    runs = rng.permutation(len(curves.names))[: rng.integers(9, 21)]
    fitted = curves[np.flatnonzero(np.isin(curves.run, runs))[:MOST_FITTED]]
    apart = np.abs(np.log(ends.points.epochs / epochs))
    return fitted, ends[(apart > 0.1) & (apart < 2.9)], ceiling


def other_epochs(ends, ceiling, rng):
    """The runs of fewest epochs and those of many more, or now and then the other way round."""
    epochs = np.log(ends.points.epochs) * (1 if rng.random() < 0.7 else -1)
    apart = epochs - np.quantile(epochs, 0.1, method="lower")
    fitted = rng.permutation(np.flatnonzero(apart < 0.1))[: rng.integers(9, 40)]
    return ends[fitted], ends[(apart > 0.1) & (apart < 3.5)], ceiling


def smaller_mixtures(evidence, rng):
    """The smaller or shorter runs and the rest, a few runs and the rest, or a question as of a grid."""
    if len(np.unique(evidence.points.params)) < 3:
        order, count = rng.permutation(len(evidence)), rng.integers(8, 30)
        return evidence[order[:count]], evidence[order[count:]], None
    if rng.random() < 0.4:
        return part_of_grid(evidence, None, rng)
    axis = evidence.points.params if rng.random() < 0.7 else evidence.points.seen
    held = axis >= rng.choice(np.unique(axis)[1:][-2:])
    return evidence[rng.permutation(np.flatnonzero(~held))[:MOST_FITTED]], evidence[held], None


def random_mixtures(rng):
    """The loss is mostly a scarce source's own, and sometimes that of the fresh data."""
    sizes = 10 ** rng.uniform(7.2, 8.5, rng.choice([1, 1, 2]))
    alpha, beta, reuse, harm = rng.uniform([0.25, 0.2, 4, -5], [0.5, 0.45, 25, -2])
    worth = np.exp(rng.normal(rng.choice([2.5, 2.5, -1.5]), 1, len(sizes)))
    constants = {"alpha": alpha, "beta": beta, "reuse": reuse, "harm": np.exp(harm), "worth": worth}
    return smaller_mixtures(load(synthetic.mixtures(sizes, seed=rng.integers(10**6), **constants))[0], rng)


def fewer_examples(table, most):
    evidence = load(table)[0]
    fitted = evidence.points.unique <= most
    return evidence[fitted], evidence[~fitted], None


def some_fine_tunes(curves, rng):
    """One model or several. Their log losses are stretched, since other tasks are learned at other paces."""
    names = rng.choice(list(curves), rng.choice([1, 1, 1, 2, 4]), replace=False)
    last = rng.integers(5, 12)
    first = rng.integers(last - 3) * (rng.random() < 0.4)
    table = pd.concat([curves[name][first:].assign(base_model=name) for name in names], ignore_index=True)
    table["loss"] **= np.exp(rng.uniform(-0.4, 0.6))
    return fewer_examples(table, curves[names[0]].unique.iloc[last])


def random_fine_tunes(rng):
    """From before the steep part to near the floor, as on tasks with labels. The pace breaks on the way."""
    fitted, step = rng.integers(3, 9), rng.uniform(1.7, 2.6)
    amounts = np.round(10 ** rng.uniform(1.4, 2.7) * step ** np.arange(fitted + 4))
    floor, beta, half, noise = rng.uniform([0.03, 0.3, -4, -5.3], [0.4, 0.9, 2, -3.0])
    params, half = 10 ** rng.uniform(7, 9.3, rng.choice([1, 1, 2, 3])), amounts[fitted - 1] * np.exp(half)
    epochs, seed = rng.choice([1, 3, 8]), rng.integers(10**6)
    past = np.maximum(amounts / amounts[fitted - 1] / np.exp(rng.uniform(-2, 1)), 1)
    worth = amounts * past ** np.expm1(rng.normal(0, 0.35))
    table = synthetic.fine_tunes(worth, params, floor, half, beta, epochs, np.exp(noise), seed)
    table = table.assign(unique=np.tile(amounts, len(params)), seen=lambda x: x.unique * epochs)
    return fewer_examples(table, amounts[fitted - 1])


def start_of_curve(evidence, fitted, rng):
    cut = round(fitted * rng.choice([1, rng.uniform(0.6, 1)]))
    first, end = (
        max(0, cut - MOST_FITTED),
        np.searchsorted(evidence.points.seen, evidence.points.seen[cut] * 30),
    )
    return evidence[np.arange(first, cut)], evidence[np.arange(cut, end)], None


def questions(files: dict[str, Path], data: Path):
    """For each kind, functions that draw rows to fit, rows to score and the uninformed loss."""
    kinds = {kind: [] for kind in SHARES}
    kinds["synthetic"].append(lambda rng: part_of_grid(*load(synthetic.random_sweep(rng)), rng))
    kinds["synthetic fine-tunes"].append(random_fine_tunes)
    kinds["synthetic mixtures"].append(random_mixtures)
    for name, file in files.items():
        if name.startswith("large"):
            kinds["fine-tunes"].append(partial(some_fine_tunes, tables.fine_tunes(data, held_out=False)))
            continue
        if name.startswith("mixtures"):
            evidence = load(pd.read_csv(file))[0]
            kinds["mixtures"] += [partial(smaller_mixtures, evidence)] * (len(evidence) // 60 or 1)
            continue
        if name.startswith("more_data"):
            for curve in tables.data_curves(data, held_out=False).values():
                evidence = load(curve.sort_values("seen")[["params", "unique", "seen", "loss"]])[0]
                draw = partial(start_of_curve, evidence, curve.fitted.sum())
                kinds["more data"] += [draw] * (1 + 2 * (curve.domain.iloc[0] == "IC"))
            continue
        table = pd.read_csv(file)
        ends, ceiling = load(table if name.startswith("grids") else tables.end_points(table))
        kind = "multi-epoch" if repeats_data(ends.points).any() else "single-epoch"
        if not name.startswith("curves"):
            size = "public" if name.startswith("grids") else "small"
            kinds[f"{size} {kind}"].append(partial(part_of_grid, ends, ceiling))
            kinds["other epochs"] += [partial(other_epochs, ends, ceiling)] * (kind == "multi-epoch")
        if not name.startswith("grids") and (epochs := tables.planned_epochs(table)).nunique() > 1:
            by_length = {length: load(rows)[0] for length, rows in table.groupby(epochs)}
            kinds["one length"].append(partial(one_length, by_length, ends, ceiling))
    return {kind: draws for kind, draws in kinds.items() if draws}


def held_out_cost(tensors, surface, held):
    """The surface's forecast again, in torch: log error plus a heavy-tailed negative log likelihood."""
    form, fitted = surface.form, surface.regression
    observed, priors = fitted.rows, tensors["priors"][prior_rows(form.constants)]
    count = len(observed.log_loss)
    at = form.prior(fitted.values, np.vstack([observed.inputs, form.inputs(held.points)]))
    mean, slopes, shares = map(torch.tensor, (at.mean, at.slopes, form.shares(at)))
    scales = tensors["inverse_lengths"][form.parts][:, form.axes]
    where = torch.tensor(form.coordinates(fitted.values, at.inputs)) * scales[:, None]
    factors = torch.tensor(np.exp(fitted.log_factors))

    def relative(x):  # 1 in value, since `slopes` hold the spreads already
        return (x + 1e-30) / (x.detach() + 1e-30)

    learned = torch.tensor(form.spread != CEILING_SPREAD)
    moved = priors[:, :-1] @ torch.tensor(form.traits)
    mean = mean + (learned * (moved - moved.detach()) / torch.tensor(form.spread)) @ slopes
    slopes = slopes * torch.where(learned, relative(priors[:, -1]), 1.0)[:, None]
    sizes = factors[:-1, None].sqrt() * (tensors["amplitudes"][form.parts] @ shares)
    noises = factors[-1] * (tensors["noise"][0] ** 2 @ shares**2)
    norms = (where**2).sum(2)
    squared = 5 * (norms[:, :count, None] + norms[:, None] - 2 * where[:, :count] @ where.mT).clamp(1e-12)
    distance = squared.sqrt()
    parts = (1 + distance + squared / 3) * torch.exp(-distance) * sizes[:, :count, None] * sizes[:, None]
    covariance = parts.sum(0) + slopes[:, :count].T @ slopes
    fixed = observed.shared @ observed.shared.T + np.diag(fitted.outliers + observed.doubt + JITTER)
    spread = noises[:count].sqrt()
    rows = covariance[:, :count] + torch.tensor(observed.noise_correlation()) * spread.outer(spread)
    right = torch.column_stack([covariance[:, count:], torch.tensor(observed.log_loss) - mean[:count]])
    solved = torch.linalg.solve_triangular(
        torch.linalg.cholesky(rows + torch.tensor(fixed)), right, upper=False
    )
    misses = mean[count:] + solved[:, -1] @ solved[:, :-1] - torch.tensor(np.log(held.loss))

    variance = ((slopes**2).sum(0) + (sizes**2).sum(0) + noises)[count:] - (solved[:, :-1] ** 2).sum(0)
    variance = widened(tensors, variance, *circumstances(surface, held))
    return torch.log((misses**2).mean() + 0.002**2) / 2 + 0.7 * surprise(misses, variance).mean()


def circumstances(surface, held):
    """What the widening of each forecast depends on, with a row for each."""
    at, traits = surface.at(held.points), surface.form.study_traits(len(surface.regression.rows.runs))
    repeats = 1 - 1 / np.maximum(held.points.epochs, 1)
    columns = (
        np.tile(traits, (len(held), 1)),
        surface.beyond(at).T,
        surface.form.shares(at).T,
        surface.inherited(at),
        repeats,
    )
    return [torch.tensor(column) for column in columns]


def widened(tensors, variance, traits, beyond, shares, inherited, repeats):
    whole, of_repeats, of_estimates, of_drift = tensors["log_factors"] @ traits.T
    drift = ((beyond * (shares @ tensors["drift"].T)) ** 2).sum(1) * torch.exp(2 * of_drift)
    return (variance + drift + of_estimates.exp() * inherited) * torch.exp(whole + of_repeats * repeats)


def surprise(misses, variance):
    """Under Student's t with eight degrees of freedom, scaled so that its 90% interval is the normal's."""
    return variance.log() / 2 + 4.5 * torch.log1p(misses**2 / variance / 6.26)


def draw(kinds, rng):
    weights = np.array([SHARES[kind] for kind in kinds])
    while True:
        kind = rng.choice(list(kinds), p=weights / weights.sum())
        fitted, held, ceiling = kinds[kind][rng.integers(len(kinds[kind]))](rng)
        if len(fitted) >= (4 if "fine-tunes" in kind else 7) and len(held):
            return kind, fitted, held[rng.permutation(len(held))[:MOST_SCORED]], ceiling


def calibration_at(shift) -> Calibration:
    return Calibration(**{name: x.detach().numpy() for name, x in shifted(shift).items()})


def calibrate(kinds, steps: int) -> Calibration:
    rng = np.random.default_rng(0)
    shift = {name: torch.tensor(0 * getattr(START, name), requires_grad=True) for name in TABLES}
    optimizer = torch.optim.Adam(
        [{"params": x, "weight_decay": PULL[name]} for name, x in shift.items()], RATE, (0.8, 0.97), eps=0.003
    )
    schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda step: min(1, 2 - 2 * step / steps))
    visited = []
    for _ in range(steps):
        calibration, gradients = calibration_at(shift), []
        for _, fitted, held, ceiling in (draw(kinds, rng) for _ in range(BATCH)):
            cost = held_out_cost(shifted(shift), fit_auto(fitted, ceiling, calibration), held)
            gradient = torch.autograd.grad(cost, list(shift.values()))
            gradients.append([x / max(1, torch.nn.utils.get_total_norm(gradient) / 3) for x in gradient])
        for tensor, *parts in zip(shift.values(), *gradients, strict=True):
            tensor.grad = sum(parts) / BATCH
        optimizer.step()
        schedule.step()
        visited.append({name: x.detach().clone() for name, x in shift.items()})
    later = visited[steps // 3 :]  # their mean is free of the last batches' luck
    return calibration_at({name: sum(each[name] for each in later) / len(later) for name in shift})


def with_coverage(calibration: Calibration, kinds, questions: int) -> Calibration:
    """The widening and the drift set again, until every kind of question is covered. No forecast moves."""
    rng, groups, rows = np.random.default_rng(1), {}, []
    for kind, fitted, held, ceiling in (draw(kinds, rng) for _ in range(questions)):
        surface = fit_auto(fitted, ceiling, calibration)
        unwidened = replace(calibration, drift=0 * calibration.drift, log_factors=0 * calibration.log_factors)
        centre, variance = replace(surface, form=replace(surface.form, calibration=unwidened)).moments(
            held.points
        )
        longer = held.points.epochs > 1.1 * fitted.points.epochs.max()
        group = [groups.setdefault((kind, x), len(groups)) for x in longer.tolist()]
        columns = (
            centre - np.log(held.loss),
            variance + surface.at(held.points).noises[0],
            np.full(len(held), 1 / len(held)),
        )
        rows.append([torch.tensor(group), *map(torch.tensor, columns), *circumstances(surface, held)])
    group, misses, variance, weights, *rest = (torch.cat(column) for column in zip(*rows, strict=True))
    members = torch.nn.functional.one_hot(group).T * weights
    start = {name: torch.tensor(getattr(calibration, name)) for name in ("drift", "log_factors")}
    drift, factors = (torch.zeros_like(x, requires_grad=True) for x in start.values())
    optimizer = torch.optim.Adam([drift, factors], 0.04)
    aims = torch.tensor([COVERAGE[kind] for kind, _ in groups])
    for _ in range(min(questions, 200)):
        moved = {
            "drift": start["drift"] * torch.exp(2 * drift),
            "log_factors": start["log_factors"] + factors,
        }
        widths = widened(moved, variance, *rest)
        covered = (
            members @ torch.sigmoid(5 * (1.645**2 * widths / (misses**2 + 1e-12)).log()) / members.sum(1)
        )
        cost = surprise(misses, widths) @ weights + COVERAGE_WEIGHT * members.sum(1) @ (covered - aims) ** 2
        optimizer.zero_grad()
        pull = (
            COVERAGE_PULL * ((drift**2).sum() + (factors**2).sum()) + TRAIT_PULL * (factors[:, 1:] ** 2).sum()
        )
        (cost / questions + pull).backward()
        optimizer.step()
    return replace(calibration, **{name: x.detach().numpy() for name, x in moved.items()})


def sources(data: Path) -> dict[str, Path]:
    public = [*grid_files(data), data / "curves" / "kjv_cosine.csv", data / "more_data" / "m4.csv.gz"]
    public += [data / "large" / "finetune_sizes.csv.gz", data / "mixtures" / "zhou_wikitext.csv.gz"]
    public += [data / "mixtures" / "marin_starcoder.csv"]
    files = [file for file in (*public, *tables.files_in(tables.TUNING).values()) if file.exists()]
    return {f"{file.parent.name}/{file.name}": file for file in files}


def provenance(file: Path) -> dict:
    source, licence = CREDITS.get(file.name.partition(".csv")[0], OWN)
    rows, checksum = len(pd.read_csv(file)), hashlib.sha256(file.read_bytes()).hexdigest()
    return {"source": source, "licence": licence, "rows": rows, "sha256": checksum}


def shortfall(found: dict[str, dict]) -> list[str]:
    """The files that the shipped calibration had more of."""
    shipped = json.loads(FILE.read_text("utf-8")).get("trained_on", {})
    return [name for name, was in shipped.items() if found.get(name, {"rows": 0})["rows"] < was["rows"]]


def write(calibration: Calibration, trained_on: dict[str, dict], file: Path) -> None:
    named = {
        table: {
            row: {column: float(f"{x:.3g}") for column, x in zip(columns, values, strict=True) if x}
            for row, values in zip(rows, getattr(calibration, table), strict=True)
        }
        for table, (rows, columns) in TABLES.items()
    }
    blocks = [
        f'  "{table}": {{\n'
        + ",\n".join(f'    "{row}": {json.dumps(x)}' for row, x in rows.items())
        + "\n  }"
        for table, rows in (named | {"trained_on": trained_on}).items()
    ]
    file.write_text("{\n" + ",\n".join(blocks) + "\n}\n", "utf-8")


def main(argv: list[str] | None = None) -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--steps", type=int, default=560)
    arguments.add_argument("--out", type=Path, default=FILE)
    arguments.add_argument("--without", nargs="+", default=[], metavar="NAME", help="sweeps to do without")
    arguments.add_argument("--allow-partial", action="store_true", help="train on less than was shipped")
    options = arguments.parse_args(argv)
    files = {
        name: file
        for name, file in sources(options.data).items()
        if file.name.partition(".csv")[0] not in options.without
    }
    trained_on = {name: provenance(file) for name, file in files.items()}
    if (missing := shortfall(trained_on)) and not options.allow_partial:
        arguments.error(
            f"the shipped calibration had more of {', '.join(missing)}; "
            "give their folder as --data, or train on less with --allow-partial"
        )
    torch.set_num_threads(1)
    kinds = questions(files, options.data)
    write(with_coverage(calibrate(kinds, options.steps), kinds, 2 * options.steps), trained_on, options.out)


if __name__ == "__main__":
    main()
