import pytest
import torch
from torch import nn

import advisor
from advisor import AdvisorError, Size
from advisor.demo.model import CharModel


def tied(width, vocabulary=10):
    model = nn.Sequential(
        nn.Embedding(vocabulary, width), nn.Linear(width, width), nn.Linear(width, vocabulary)
    )
    model[2].weight = model[0].weight
    model[1].requires_grad_(False)
    return model


def test_sizes_are_counted_on_the_models_and_reach_the_plan():
    sizes = advisor.sizes_of(CharModel, width=[16, 64, 256])
    assert sizes == tuple(Size(f"width{w}", CharModel.params_at(w), {"width": w}) for w in (16, 64, 256))
    plan = advisor.plan(None, unique="1M", compute=1e13, sizes=sizes)
    assert {(run.params, run.config["width"]) for run in plan} <= {
        (x.params, x.config["width"]) for x in sizes
    }
    assert plan


@pytest.mark.parametrize(("convention", "params"), [(None, 70), ("non_embedding", 30), ("trainable", 50)])
def test_each_convention_counts_a_tied_weight_once(convention, params):
    assert advisor.sizes_of(tied, {"s": {"width": 4}}, params_convention=convention)[0].params == params


def test_a_model_takes_no_memory_and_no_random_numbers():
    before = torch.get_rng_state()
    assert advisor.sizes_of(tied, width=[10**6], vocabulary=[1])[0].params == 10**12 + 2 * 10**6 + 1
    advisor.sizes_of(tied, width=[4], device="cpu")
    assert torch.equal(torch.get_rng_state(), before)


@pytest.mark.parametrize(
    ("build", "options", "message"),
    [
        (lambda width: nn.Linear(torch.tensor(width).item(), 1), {"width": [4]}, "`device='cpu'`"),
        (lambda width: nn.LazyLinear(width), {"width": [4]}, "lazy layers"),
        (lambda width: (tied(width), None), {"width": [4]}, "must return a torch module"),
        (tied, {"width": 4}, "as lists"),
        (tied, {}, "as lists"),
        (tied, {"width": [4], "params_convention": "all"}, "params_convention"),
    ],
)
def test_what_cannot_be_counted_says_what_to_do(build, options, message):
    with pytest.raises(AdvisorError, match=message):
        advisor.sizes_of(build, **options)
