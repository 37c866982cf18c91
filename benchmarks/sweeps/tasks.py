"""Generators of data. Each takes a count and returns inputs and targets, from torch's random state."""

import sysconfig
from pathlib import Path

import torch
from torch import nn


def _draw(logits):
    return torch.multinomial(logits.softmax(1), 1)[:, 0]


def _standardised(values):
    return (values - values.mean(0)) / values.std(0)


def _windows(codes, count: int):
    """Eight symbols in, the next one out."""
    windows = codes.unfold(0, 9, 1)
    chosen = windows[torch.randperm(len(windows))[:count]]
    return chosen[:, :-1], chosen[:, -1]


def source_code(count: int):
    """The letters of Python's standard library, with every other character as a space."""
    files = sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))[:80]
    text = " ".join(" ".join(file.read_text("utf-8").lower().split()) for file in files)
    codes = torch.tensor(list(text.encode("ascii", "ignore"))) - 96
    return _windows(torch.where((codes > 0) & (codes < 27), codes, 0), count)


def hidden_markov(count: int):
    moves, emissions = 4 * torch.randn(40, 40), 4 * torch.randn(40, 32)
    state, symbols = torch.randint(40, (count,)), []
    for _ in range(9):
        state = _draw(moves[state])
        symbols.append(_draw(emissions[state]))
    return torch.stack(symbols[:-1], 1), symbols[-1]


def topics(count: int):
    """Twelve words from one of eight topics, mixed with common ones."""
    labels = torch.randint(8, (count,))
    logits = 0.9 * torch.randn(8, 200) - 0.7 * torch.arange(1, 201).log()
    return torch.multinomial(logits.softmax(1)[labels], 12, replacement=True), labels


def friedman(count: int):
    x = torch.rand(count, 16)
    y = 10 * torch.sin(torch.pi * x[:, 0] * x[:, 1]) + 20 * (x[:, 2] - 0.5) ** 2 + 10 * x[:, 3] + 5 * x[:, 4]
    return _standardised(x), _standardised(y + 1.2 * torch.randn(count))[:, None]


def mixture(count: int):
    cluster = torch.randint(48, (count,))
    return 0.6 * torch.randn(48, 24)[cluster] + 0.8 * torch.randn(count, 24), cluster % 6


def rings(count: int):
    """Two classes by the distance from the origin in three of twelve dimensions."""
    x = torch.randn(count, 12)
    return x, (x[:, :3].norm(dim=1) + 0.25 * torch.randn(count) > 1.54).long()


def teacher(count: int):
    x = torch.randn(count, 24) * torch.arange(1, 25) ** -0.4
    logits = _standardised(
        torch.tanh(0.7 * x @ torch.randn(24, 128) + torch.randn(128)) @ torch.randn(128, 10)
    )
    return x, _draw(4 * logits)


def blobs(count: int):
    """Ten smooth 8x8 patterns, shifted and noisy."""
    patterns = nn.functional.interpolate(torch.randn(10, 1, 4, 4), size=10, mode="bicubic")[:, 0]
    crops = patterns.unfold(1, 8, 1).unfold(2, 8, 1).reshape(10, 9, 64)
    labels = torch.randint(10, (count,))
    return crops[labels, torch.randint(9, (count,))] + 1.5 * torch.randn(count, 64), labels


def robot_arm(count: int):
    """The tip of six joints, from their angles."""
    angles = 0.6 * torch.randn(count, 6)
    turned = angles.cumsum(1)
    tip = torch.stack([turned.cos().sum(1), turned.sin().sum(1)], 1)
    return angles, _standardised(tip) + 0.15 * torch.randn(count, 2)


def ratings(count: int):
    """Whether one of 40 users likes one of 40 items."""
    pairs, tastes = torch.randint(40, (count, 2)) + torch.tensor([0, 40]), torch.randn(80, 2) + 0.4
    return pairs, torch.bernoulli((1.5 * tastes[pairs].prod(1).sum(1)).sigmoid()).long()


def waveforms(count: int):
    """Six chords of two tones, at any phase, in noise."""
    labels, tones = torch.randint(6, (count,)), 0.2 + 1.6 * torch.rand(6, 2)
    waves = torch.sin(tones[labels, :, None] * torch.arange(24) + 2 * torch.pi * torch.rand(count, 2, 1))
    return waves.sum(1) + 1.1 * torch.randn(count, 24), labels


def delayed_feedback(count: int):
    """Sixteen noisy readings of a Mackey-Glass series in, the next four out."""
    series = list(0.5 + torch.rand(18, count))
    for _ in range(120):
        series.append(0.9 * series[-1] + 0.2 * series[-18] / (1 + series[-18] ** 10))
    readings = _standardised(torch.stack(series[-60::3], 1)) + 0.25 * torch.randn(count, 20)
    return readings[:, :16], readings[:, 16:]


def forest(count: int):
    """Four classes, voted on by twelve random trees of depth two."""
    x, trees = torch.randn(count, 14), torch.arange(12)
    splits = x[:, torch.randint(14, (12, 2))] > 0.5 * torch.randn(12, 2)
    leaves = 2 * splits[..., 0] + splits[..., 1]
    return x, _draw(torch.randn(12, 4, 4)[trees, leaves].sum(1))


def skip_grams(count: int):
    """A language in which each of the last four symbols, and one pair of them, sways the next."""
    lags, pairs = (
        torch.randn(4, 32, 32) * torch.tensor([0.5, 0.7, 1, 1.8])[:, None, None],
        torch.randn(32, 32, 32),
    )
    symbols = list(torch.randint(32, (4, count)))
    for _ in range(5):
        logits = sum(lags[lag, symbols[lag - 4]] for lag in range(4)) + pairs[symbols[-2], symbols[-1]]
        symbols.append(_draw(logits - torch.arange(1, 33).log()))
    return torch.stack(symbols[:-1], 1), symbols[-1]


def denoising(count: int):
    """Points of a curved four-dimensional sheet in twenty dimensions, from noisy copies."""
    clean = _standardised(torch.sin(torch.randn(count, 4) @ torch.randn(4, 20) * 0.7 + torch.randn(20)))
    return clean + 0.7 * torch.randn(count, 20), clean


def counts(count: int):
    """The log of a Poisson count whose rate has products of the inputs in it."""
    x = torch.randn(count, 12)
    log_rate = _standardised(x @ torch.randn(12) + (x[:, :4] * x[:, 4:8]) @ (1.5 + torch.rand(4)))
    return x, _standardised(torch.poisson((1.5 + log_rate).exp()).log1p())[:, None]
