"""Recorded data sizes equal a count made by the model itself."""

from collections import UserDict
from dataclasses import dataclass

import pytest
import torch
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from lightning.pytorch.utilities import CombinedLoader
from torch.utils.data import (
    ConcatDataset,
    DataLoader,
    RandomSampler,
    Subset,
    SubsetRandomSampler,
    TensorDataset,
    WeightedRandomSampler,
    default_collate,
)

from advisor import Study
from advisor.data.records import Run, new_id
from tests.live.models import Model, Numbered, Padded, Stream, loader, nothing, real_tokens, train


def pair(mode):
    return CombinedLoader({"a": loader(20), "b": DataLoader(Numbered(7, start=100), 3)}, mode)


def twice(dataset):
    return DataLoader(ConcatDataset([dataset, Numbered(5, start=50), dataset]), 4, shuffle=True)


PLAIN = {
    "uneven batches": (lambda: loader(22, shuffle=True), {}),
    "accumulation": (lambda: loader(22), {"accumulate_grad_batches": 4}),
    "limited batches": (lambda: loader(100, 5), {"limit_train_batches": 5}),
    "a limited share": (lambda: loader(100, 5), {"limit_train_batches": 0.25}),
    "overfit_batches": (lambda: loader(100, 5, shuffle=True), {"overfit_batches": 5}),
    "drop_last": (lambda: loader(22, drop_last=True), {}),
    "drop_last, shuffled": (lambda: loader(22, drop_last=True, shuffle=True), {"max_epochs": 8}),
    "a subset with repeats": (lambda: DataLoader(Subset(Numbered(50), [3, 4, 4, 9, 30, 3]), 4), {}),
    "nested subsets": (lambda: DataLoader(Subset(Subset(Numbered(50), range(10, 40, 2)), [0, 3, 7]), 2), {}),
    "a subset sampler": (lambda: loader(50, sampler=SubsetRandomSampler([1, 2, 2, 8, 13])), {}),
    "one dataset twice": (lambda: twice(Numbered(6)), {}),
    "cycling loaders": (lambda: pair("max_size_cycle"), {}),
    "loaders that run out": (lambda: pair("max_size"), {}),
    "the shortest loader": (lambda: pair("min_size"), {}),
    "validation inside epochs": (lambda: loader(22), {"val_check_interval": 2}),
    "max_steps": (lambda: loader(22), {"max_steps": 8, "max_epochs": -1, "val_check_interval": 2}),
}


@pytest.mark.parametrize("case", PLAIN)
def test_plain_loaders_are_counted_exactly(store, case):
    torch.manual_seed(0)
    data, options = PLAIN[case]
    done = train(store, data=data(), **options)
    assert done.table.seen.tolist() == done.model.fed_at_validation
    assert (done.run.unique, done.run.unique_source) == (len(set(done.model.fed)), "sampler")
    assert (done.run.planned, done.run.status) == (len(done.model.fed), "finished")


def assert_kept_out(done, said, words):
    """The run trained to its end, and was told once which option mends it."""
    assert (done.run.status, done.run.points) == ("finished", done.trainer.max_epochs)
    assert words in done.run.excluded
    assert sum(words in line for line in said()) == 1


UNKNOWABLE = {
    "a limit on shuffled data": (lambda: loader(100, shuffle=True), {"limit_train_batches": 5}),
    "replacement": (lambda: loader(sampler=RandomSampler(range(20), replacement=True)), {}),
    "a few samples": (lambda: loader(sampler=RandomSampler(range(20), num_samples=8)), {}),
    "weights": (lambda: loader(sampler=WeightedRandomSampler([1.0] * 20, 20)), {}),
    "a stream": (lambda: DataLoader(Stream(Numbered(20)), 4), {}),
    "own batches": (lambda: DataLoader(Numbered(20), batch_sampler=[[0, 1, 2], [3, 4]]), {}),
    "reloading": (loader, {"reload_dataloaders_every_n_epochs": 1}),
}


@pytest.mark.parametrize("case", UNKNOWABLE)
def test_what_cannot_be_known_is_asked_for_and_then_used(store, said, case):
    data, options = UNKNOWABLE[case]
    unknown = train(store / "unknown", data=data(), **options)
    assert_kept_out(unknown, said, "pass `unique=`")
    assert unknown.run.seen == len(unknown.model.fed)

    done = train(store, data=data(), advisor={"unique": 20}, **options)
    assert done.table.seen.tolist() == done.model.fed_at_validation
    assert (done.run.unique, done.run.unique_source) == (20, "given")


@pytest.mark.parametrize("skipped", [0, 8])
def test_a_batch_that_the_loader_drops_is_not_counted(store, skipped):
    data = loader(collate_fn=lambda items: None if items[0]["id"] == skipped else default_collate(items))
    done = train(store, data=data, advisor={"unique": 16})
    assert done.table.seen.tolist() == done.model.fed_at_validation == [16, 32, 48]


def test_a_stream_that_each_worker_repeats_is_counted_as_it_is_fed(store, said):
    done = train(store, data=DataLoader(Stream(Numbered(10)), 4, num_workers=2), advisor={"unique": 10})
    assert done.table.seen.tolist() == done.model.fed_at_validation == [20, 40, 60]
    assert sum("held 20 examples, but `unique=` is 10" in line for line in said()) == 1


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"count": lambda batch: len(batch["id"]) // 2}, "counted 10 examples, but its loader hands out 20"),
        ({"count": lambda batch: batch["label"]}, "pass `count=`"),
        ({"count": "tokens"}, "no table of token ids"),
    ],
)
def test_a_count_that_cannot_be_right_keeps_the_run_out_of_the_fits(store, said, options, words):
    assert_kept_out(train(store, advisor=options), said, words)


def first_record(store):
    opened = Study(store)
    records = [record for batch in opened.store.read(opened.name, {}) for record in batch]
    return min((record for record in records if isinstance(record, Run)), key=lambda run: run.revision)


@settings(max_examples=25, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    size=st.integers(5, 30),
    batch_size=st.integers(1, 5),
    drop_last=st.booleans(),
    accumulate=st.integers(1, 4),
    max_epochs=st.integers(1, 4),
    max_steps=st.just(-1) | st.integers(1, 20),
)
def test_the_planned_length_is_right_from_the_first_batch(
    tmp_path, size, batch_size, drop_last, accumulate, max_epochs, max_steps
):
    store, data = tmp_path / new_id(), loader(size, batch_size, drop_last=drop_last)
    limits = {"max_epochs": max_epochs, "max_steps": max_steps, "accumulate_grad_batches": accumulate}
    done = train(store, data=data, **limits)
    assert first_record(store).planned == len(done.model.fed)


def test_two_optimizers_do_not_double_the_count_or_the_plan(store):
    class Adversarial(Model):
        def training_step(self, batch, batch_idx):
            super().training_step(batch, batch_idx)
            for optimizer in self.optimizers():
                optimizer.step()

        def configure_optimizers(self):
            return [torch.optim.SGD([param], lr=0.1) for param in self.parameters()]

    model = Adversarial()
    model.automatic_optimization = False
    done = train(store, model, max_epochs=-1, max_steps=20)
    assert done.table.seen.tolist() == model.fed_at_validation == [20, 40]
    assert first_record(store).planned == 40


@pytest.mark.parametrize("limits", [{"max_epochs": -1}, {"max_epochs": None}], ids=["endless", "no limit"])
def test_a_run_without_an_end_has_no_planned_length(store, limits):
    class Ending(Model):
        def on_validation_end(self):
            self.trainer.should_stop = self.current_epoch == 2

    done = train(store, Ending(), **limits)
    assert "planned" not in done.table
    assert done.run.status == "stopped"


def test_a_stream_shows_its_planned_length_after_one_pass(store):
    class Failing(Model):
        def on_train_epoch_end(self):
            raise RuntimeError("out of memory")

    with pytest.raises(RuntimeError):
        train(store, Failing(), DataLoader(Stream(Numbered(22)), 4), advisor={"unique": 22}, max_epochs=5)
    assert first_record(store).planned is None
    assert Study(store).runs().planned.tolist() == [110]


def test_a_time_limit_is_a_planned_end(store):
    done = train(store, Model([2.0] * 9999), max_epochs=-1, max_time={"milliseconds": 300})
    assert (done.run.status, done.run.planned) == ("finished", len(done.model.fed))


@dataclass
class Fields:
    pixels: torch.Tensor


SHAPES = {
    "sequence first": lambda items: torch.zeros(9, len(items), 2),
    "images of unequal size": lambda items: ([torch.zeros(4, 5 + n, 5) for n in items], [{} for _ in items]),
    "strings": lambda items: [str(item) for item in items],
    "a dataclass": lambda items: Fields(torch.zeros(len(items), 3)),
    "pairs of rows": lambda items: {"input_ids": torch.ones(2 * len(items), 4)},
    "no padding": lambda items: {"input_ids": torch.ones(1, 5 * len(items))},
    "several views": lambda items: ([torch.zeros(len(items), 3)] * 4, torch.zeros(len(items))),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_examples_are_found_in_batches_of_any_shape(store, shape):
    done = train(store, Model(fed=nothing), DataLoader(list(range(10)), 4, collate_fn=SHAPES[shape]))
    assert done.table.seen.tolist() == [10, 20, 30]


def test_a_function_that_gives_at_most_the_batch_size_counts_examples(store):
    data = DataLoader(list(range(10)), 4, collate_fn=lambda items: torch.zeros(5 * len(items)))
    done = train(store, Model(fed=nothing), data, advisor={"count": lambda batch: len(batch) // 5})
    assert (done.table.seen.tolist(), done.run.unique, done.run.unit) == ([10, 20, 30], 10, "examples")


def without_padding(items):
    """As for a loss on the completions alone."""
    rows = [item["input_ids"][item["attention_mask"] > 0] for item in items]
    ids, positions = torch.cat(rows)[None], torch.cat([torch.arange(len(row)) for row in rows])[None]
    return {"input_ids": ids, "position_ids": positions, "labels": ids.masked_fill(positions < 2, -100)}


def with_labels(items):
    ids = default_collate(items)["input_ids"]
    return {"input_ids": ids, "labels": ids.masked_fill(ids == 0, -100)}


def numbered_documents(items):
    batch = default_collate(items)
    return batch | {"attention_mask": batch["attention_mask"] * (1 + torch.arange(12) // 4)}


@pytest.mark.parametrize(
    ("collate", "count"),
    [
        (default_collate, "tokens"),
        (lambda items: UserDict(default_collate(items)), "tokens"),
        (with_labels, "tokens"),
        (numbered_documents, "tokens"),
        (without_padding, "tokens"),
        (default_collate, lambda batch: batch["attention_mask"].float().sum()),
    ],
)
def test_padding_is_not_counted(store, collate, count):
    data = DataLoader(Padded(150), 16, shuffle=True, collate_fn=collate)
    done = train(store, Model(fed=real_tokens), data, advisor={"count": count}, val_check_interval=5)
    assert done.table.seen.tolist() == done.model.fed_at_validation
    assert (done.run.unique, done.run.unit) == (sum(data.dataset.lengths), "tokens")
    assert (done.run.unique_source, done.run.planned) == ("pass", len(done.model.fed))
    assert first_record(store).planned == pytest.approx(len(done.model.fed), rel=0.25)


def test_tokens_are_estimated_from_the_batches_so_far_until_a_pass_ends(store, said):
    data = DataLoader(Padded(400), 8)
    options = {"advisor": {"count": "tokens"}, "max_steps": 20, "val_check_interval": 5}
    done = train(store, Model(fed=real_tokens), data, **options)
    assert done.run.unique_source == "estimated" and "about" in said()[0]
    assert done.run.unique == pytest.approx(sum(data.dataset.lengths), rel=0.01)


def test_a_batch_is_counted_before_the_step_cuts_it_up(store):
    class Cutting(Model):
        def training_loss(self, batch):
            batch["attention_mask"].resize_(4, 6)
            return super().training_loss(batch)

    done = train(store, Cutting(fed=real_tokens), DataLoader(Padded(20), 4), advisor={"count": "tokens"})
    assert done.table.seen.tolist() == done.model.fed_at_validation


def test_packed_tokens_are_counted_by_shape(store):
    ids = torch.randint(50, (100, 16), generator=torch.Generator().manual_seed(0))
    done = train(
        store, Model(fed=nothing), DataLoader(TensorDataset(ids, ids), 8), advisor={"count": "tokens"}
    )
    assert (done.run.unique, done.table.seen.tolist()) == (1600, [1600, 3200, 4800])


TEXT = torch.randint(50, (400,), generator=torch.Generator().manual_seed(0))


@pytest.mark.parametrize("dataset", [Stream(TEXT.view(25, 16)), TEXT.view(25, 16)], ids=["stream", "sized"])
def test_a_size_in_tokens_is_never_set_against_sequences(store, said, dataset):
    unsure = train(store / "unsure", Model(fed=nothing), DataLoader(dataset, 5), advisor={"unique": 400})
    assert_kept_out(unsure, said, "`unique=` is 400, but of what")
    done = train(
        store, Model(fed=nothing), DataLoader(dataset, 5), advisor={"unique": "0.4K", "count": "tokens"}
    )
    assert (done.table.seen / done.table.unique).tolist() == [1, 2, 3]


def test_a_run_in_another_unit_than_its_study_is_kept_out(store, said):
    train(store)
    done = train(store, Model(fed=nothing), DataLoader(Padded(8), 4), advisor={"count": "tokens"})
    assert (done.run.status, done.run.points, "tokens" in done.run.excluded) == ("finished", 3, True)
    assert sum("counts data in examples, not tokens" in line for line in said()) == 1


def test_counts_stay_exact_past_float32(store):
    each = 2**24 + 1
    done = train(
        store,
        advisor={"count": lambda _: torch.tensor(each, dtype=torch.int32), "unique": 1e9},
        max_epochs=30,
    )
    assert done.table.seen.iloc[-1] == 150 * each


def test_a_count_that_fails_later_costs_one_line_and_no_run(store, said):
    def count(batch):
        return {0: 4, 4: 4, 12: 4, 16: 4}[int(batch["id"][0])]

    done = train(store, advisor={"count": count})
    assert done.table.seen.tolist() == [20, 40, 60]
    assert sum("could not count a batch" in line for line in said()) == 1


class Drawing(Model):
    """Takes up to four batches a step."""

    def training_step(self, dataloader_iter):
        for _ in range(4):
            if not dataloader_iter.done:
                loss = super().training_step(next(dataloader_iter)[0], 0)
        return loss


@pytest.mark.parametrize(
    ("size", "options"),
    [
        (64, {}),
        (42, {}),
        (42, {"count": lambda batch: len(batch["id"])}),
    ],
)
def test_every_batch_that_a_step_draws_is_counted(store, size, options):
    done = train(store, Drawing(), loader(size), advisor=options)
    assert done.table.seen.tolist() == done.model.fed_at_validation == [size, 2 * size, 3 * size]
    assert (done.run.unique, done.run.planned, done.run.status) == (size, 3 * size, "finished")


def test_a_loader_wrapped_as_xla_wraps_it_is_no_stream(store):
    class DeviceLoader:
        def __init__(self, loader):
            self._loader, self.dataset, self.batch_sampler = loader, loader.dataset, loader.batch_sampler

        def __iter__(self):
            return iter(self._loader)

        def __len__(self):
            return len(self._loader)

    done = train(store, data=DeviceLoader(loader(22)))
    assert (done.run.unique, done.table.seen.tolist()) == (22, [22, 44, 66])


def test_a_stream_that_is_shorter_than_its_length_is_pointed_out_once(store, said):
    class Overstated(Stream):
        def __len__(self):
            return 40

    done = train(store, data=DataLoader(Overstated(Numbered(20)), 4), advisor={"unique": 20}, max_epochs=6)
    assert done.run.points == 0
    assert ["after 5 of the 10 batches" in line and "never validates" in line for line in said()] == [
        False,
        True,
    ]


def test_batch_hooks_after_the_first_never_read_from_the_device(store):
    """Reading a meta tensor raises, as a stand-in for the wait that a GPU would impose."""

    class OnMeta(Model):
        def transfer_batch_to_device(self, batch, device, dataloader_idx):
            return {name: x.to("meta" if self.global_step else "cpu") for name, x in batch.items()}

        def on_train_batch_end(self, *_):
            if self.global_step == 9:
                self.tally = self.trainer.callbacks[0]._tracker._tally
                raise InterruptedError

    model = OnMeta(fed=nothing)
    with pytest.raises(InterruptedError):
        train(store, model, DataLoader(Padded(100), 4), advisor={"count": "tokens"})
    assert model.tally._count.is_meta
    assert (model.tally._counted, model.tally._missed) == (8, 0)
