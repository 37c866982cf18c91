"""Tiny architectures. Each takes the number of input features, a width and the number of outputs."""

from torch import nn


def plain(inputs: int, width: int, outputs: int):
    return nn.Sequential(
        nn.Linear(inputs, width), nn.ReLU(), nn.Linear(width, width), nn.ReLU(), nn.Linear(width, outputs)
    )


def shallow(inputs: int, width: int, outputs: int):
    return nn.Sequential(nn.Linear(inputs, 2 * width), nn.GELU(), nn.Linear(2 * width, outputs))


def dropped(inputs: int, width: int, outputs: int):
    first = nn.Linear(inputs, width), nn.SiLU(), nn.Dropout(0.15)
    return nn.Sequential(*first, nn.Linear(width, width), nn.SiLU(), nn.Linear(width, outputs))


def batch_normed(inputs: int, width: int, outputs: int):
    first = nn.Linear(inputs, width), nn.BatchNorm1d(width), nn.ReLU()
    return nn.Sequential(*first, nn.Linear(width, width), nn.ReLU(), nn.Linear(width, outputs))


def gated(inputs: int, width: int, outputs: int):
    return nn.Sequential(
        nn.Linear(inputs, 2 * width), nn.GLU(), nn.Linear(width, width), nn.GELU(), nn.Linear(width, outputs)
    )


def convolutional(inputs: int, width: int, outputs: int):
    channels = max(2, width // 3)
    features = nn.Unflatten(1, (1, inputs)), nn.Conv1d(1, channels, 8, 4), nn.ReLU(), nn.Flatten()
    return nn.Sequential(*features, shallow(channels * (inputs // 4 - 1), width // 2, outputs))


class Residual(nn.Module):
    def __init__(self, inputs: int, width: int, outputs: int):
        super().__init__()
        self.stem, self.head = nn.Linear(inputs, width), nn.Linear(width, outputs)
        self.block = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, width), nn.GELU())

    def forward(self, x):
        x = self.stem(x)
        return self.head(x + self.block(x))
