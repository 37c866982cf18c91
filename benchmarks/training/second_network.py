"""Train the network that corrects a run's forecast by its study, with the first network held fixed."""

from dataclasses import replace

import numpy as np
import torch
from torch.nn.functional import huber_loss

from advisor.forecast.curve import network
from advisor.forecast.curve.features import HORIZONS, Features
from advisor.forecast.curve.history import LOSS, SCORE
from advisor.forecast.curve.memory import MOST_NEIGHBOURS
from advisor.forecast.curve.neighbours import (
    STATE,
    Neighbours,
    hindsight,
    place_of,
    state_of,
)
from advisor.forecast.curve.network import Precedents, Prediction
from advisor.forecast.curve.outlook import TARGETS

from .corpus import Group
from .examples import Example
from .first_network import cost, descend, layers

HIDDEN, BATCH, RATE, DECAY = 48, 128, 8e-3, 0.1
STEPS = {LOSS: 3500, SCORE: 1000}
# Runs drawn from each study of a source, and points from each run. Public sweeps are the only ones at scale.
RUNS, USUAL_RUNS, POINTS = {"curves": 24, "large": 24}, 7, 5
LARGEST_STUDY, STOPPED_STUDIES = 40, 0.2
# What `network.correct` tells its layers about the study.
STUDY_INPUTS = 5 * len(HORIZONS) + 12


def _as_earlier_run(example: Example, alone: Prediction, target: int, points: int):
    history = example.history
    cut = {name: getattr(history, name)[..., :points] for name in ("count", "seen", "values", "lowest")}
    history, features = replace(history, **cut), Features(*(x[:points] for x in example.features))
    if not history.has(target):
        return None
    return history, hindsight(history, features, Prediction(*(x[:points] for x in alone)), target)


def _questions(examples: list[Example], runs: int, first, target: int, random: np.random.Generator):
    """Points of a study's runs, each beside the runs that came before it."""
    examples = [x for x in examples if x.history.has(target) and len(x.answers) >= 3 and x.history.planned]
    if len(examples) < 4:
        return
    if random.random() < 0.3 or len(examples) > LARGEST_STUDY:
        kept = max(4, int(min(LARGEST_STUDY, len(examples)) * random.uniform(0.5, 1)))
        examples = [examples[index] for index in random.permutation(len(examples))[:kept]]
    if random.random() < 0.8:
        examples.sort(key=lambda x: x.history.params * x.history.planned)
    stopped, said, earlier = random.random() < STOPPED_STUDIES, [], []
    for example in examples:
        hidden, points = network.encode(example.features.inputs, first), len(example.answers)
        said.append(network.predict(hidden, example.features.trends[:, target], first, TARGETS[target]))
        if stopped:
            best = np.nanargmin(example.history.values[target])
            points = min(points, max(3, int(best * random.uniform(1, 1.5)) + random.integers(1, 5)))
        earlier.append(_as_earlier_run(example, said[-1], target, points))
    places = np.array([place_of(x.history.params, x.history.epoch_size, x.history.planned) for x in examples])
    for own in random.integers(1, len(examples), runs):
        nearest = np.argsort(np.square(places[:own] - places[own]).sum(1), kind="stable")[:MOST_NEIGHBOURS]
        if not (others := [earlier[index] for index in nearest if earlier[index]]):
            continue
        example, progress = examples[own], examples[own].history.progress
        chance = np.diff(np.sqrt(progress)) + 1e-9
        points = random.choice(len(chance), POINTS, p=chance / chance.sum())
        points[0] = np.clip(np.searchsorted(progress, random.uniform(0.15, 0.35)) - 1, 0, len(chance) - 1)
        state = state_of(example.features, said[own], target)[points]
        place, *rest = Neighbours.of(others).at(example.history, points, state)
        padded = (
            np.concatenate(
                [np.zeros((POINTS, MOST_NEIGHBOURS - len(others), *x.shape[2:])), x], 1, dtype=np.float16
            )
            for x in (place.repeat(POINTS, 0), *rest)
        )
        features = example.features
        yield (
            *padded,
            features.inputs[points],
            features.trends[points, target],
            example.answers[points, target],
        )


def questions(studies: list[tuple[Group, list[Example]]], first, target: int) -> list[torch.Tensor]:
    random = np.random.default_rng(0)
    drawn = [
        question
        for group, examples in studies
        # Most groups of fine-tunes are one person's unrelated runs, and a few of those teach caution enough.
        if group.source != "finetunes" or random.random() < 0.3
        for question in _questions(examples, RUNS.get(group.source, USUAL_RUNS), first, target, random)
    ]
    return [torch.from_numpy(np.concatenate(column)) for column in zip(*drawn, strict=True)]


def train(drawn: list[torch.Tensor], first, target: int) -> dict[str, np.ndarray]:
    torch.manual_seed(0)
    (*others, inputs, trends, answers), name = drawn, TARGETS[target]
    fixed = {key: torch.from_numpy(values) for key, values in first.items()}
    hidden = network.encode(inputs, fixed, torch)
    alone = network.predict(hidden, trends, fixed, name, torch)
    weights = layers(
        study=(STUDY_INPUTS, HIDDEN, 1),
        second=(HIDDEN, HIDDEN, 1),
        output=(HIDDEN, 7 * len(HORIZONS) + network.CHANCES, 0.05),
        sizes=(STATE - 1, 3, 0.05),
    )
    # A miss starts out as large as the first network's final interval says.
    weights["sizes"][len(HORIZONS) + 1], weights["sizes.bias"] = 1.0, torch.tensor([1.0, -0.3, 0.3])
    weights |= {
        "own": torch.randn(hidden.shape[1], HIDDEN) * 0.03,
        "place": torch.cat([torch.eye(3) * 0.5, torch.randn(3, 2) * 0.2], 1),
        "state": torch.randn(STATE, 8) * 0.2,
        "drift": torch.eye(3) * 0.1,
        "state_drift": torch.randn(STATE, 4) * 0.04,
        "amplitudes": torch.full((3,), -1.0),
    }
    weights = {f"{name}.{key}": values for key, values in weights.items()}

    def loss(batch: torch.Tensor) -> torch.Tensor:
        precedents = Precedents(*(x.index_select(0, batch).float() for x in others))
        said = network.correct(
            Prediction(*(x[batch] for x in alone)), hidden[batch], precedents, weights, name, torch
        )
        # In a study the final loss is judged by its squared error, which a median alone would not mind.
        miss = (answers[batch, len(HORIZONS) - 1] - said.change[:, -1]).nan_to_num()
        miss = miss / (network.spread(said, torch)[:, -1].detach() + 0.01).sqrt() / 0.3
        squared = huber_loss(miss, torch.zeros_like(miss), reduction="none", delta=1.5)
        return (cost(said, answers[batch], power=0.5) + squared / 2).mean()

    decayed = [f"{name}.{key}" for key in ("study", "second", "output", "own")]
    return descend(weights, decayed, torch.randint(len(hidden), (STEPS[target], BATCH)), loss, RATE, DECAY)
