"""Which resumes go on with a run and which are runs of their own, as a Recorder writes them."""

import tempfile
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from advisor import Recorder, Study
from advisor.store.adding import Added


def train(study, epochs, loss, *, ending=None, **options):
    """The state after each epoch. Every attempt has a `loss` of its own."""
    options = {"params": 1000, "unique": 10, "unit": "examples", "planned": 100} | options
    states = {}
    with suppress(RuntimeError, SystemExit), Recorder(study.store, study.name, **options) as run:
        for epoch in epochs:
            run.record(10 * epoch, loss - epoch / 100)
            states[epoch] = run.state_dict()
        if ending:
            raise ending
    return states


def listed(study, *columns):
    return study.runs()[["run", *columns]].astype(object).where(lambda x: x.notna(), None).to_numpy().tolist()


@pytest.mark.parametrize("named", [True, False])
def test_cooldowns_are_runs_of_their_own(study, named):
    states = train(study, range(1, 11), 3, name="trunk", schedule="constant")
    for start in (2, 5, 10):
        name = f"cool{start}" if named else None
        train(study, [start + 1], 2, name=name, state=states[start], planned=10 * start + 10, schedule="wsd")
    names = ["cool2", "cool5", "cool10"] if named else ["trunk (2)", "trunk (3)", "trunk (4)"]
    assert listed(study, "points", "status", "trunk", "branched_at") == [
        ["trunk", 10, "finished", None, None],
        *([name, at + 1, "finished", "trunk", 10 * at] for name, at in zip(names, (2, 5, 10), strict=True)),
    ]
    assert study.table().query("run == @names[0]").loss.tolist() == [2.99, 2.98, 1.97]


@pytest.mark.parametrize("ending", [RuntimeError(), SystemExit()], ids=["failed", "preempted"])
@pytest.mark.parametrize(("start", "epochs"), [(2, []), (2, [3]), (10, []), (10, [11])])
def test_a_resume_that_crashes_hides_nothing(study, ending, start, epochs):
    states = train(study, range(1, 11), 3, name="done")
    train(study, epochs, 2, state=states[start], planned=100 if start < 10 else 200, ending=ending)
    assert listed(study, "points", "status")[0] == ["done", 10, "finished"]
    assert len(study.runs()) == 1 + len(epochs)


@pytest.mark.parametrize(
    "ending", [RuntimeError(), SystemExit(), None], ids=["failed", "preempted", "stopped"]
)
def test_a_requeue_supersedes_what_came_after_its_checkpoint(study, ending):
    states = train(study, range(1, 6), 3, name="job", ending=ending)
    train(study, [], 9, state=states[2], ending=RuntimeError())
    assert listed(study, "points") == [["job", 5]]
    train(study, range(3, 11), 2, state=states[2])
    assert listed(study, "points", "status", "attempts") == [["job", 10, "finished", 3]]
    assert study.table().loss.tolist()[1:3] == [2.98, 1.97]


@pytest.mark.parametrize(
    "change",
    [{"planned": 60}, {"schedule": "cosine"}, {"recipe": "b"}, {"details": {"config": {"lr": 0.1}}}],
    ids=str,
)
def test_a_resume_that_changes_the_run_is_no_requeue(study, change):
    options = {"schedule": "constant", "recipe": "a", "details": {"config": {"lr": 0.2}}}
    states = train(study, range(1, 6), 3, name="job", ending=SystemExit(), **options)
    train(study, [3], 2, state=states[2], **options | change)
    assert listed(study, "points") == [["job", 5], ["job (2)", 3]]


@pytest.mark.parametrize(("schedule", "points"), [("constant", [12]), ("cosine", [10, 12])])
def test_training_on_keeps_the_end_of_a_decay(study, schedule, points):
    states = train(study, range(1, 11), 3, schedule=schedule)
    train(study, [11, 12], 2, state=states[10], planned=120, schedule=schedule)
    assert study.runs().points.tolist() == points


@pytest.mark.parametrize(("last", "points"), [(4, [10, 4]), (10, [10])])
def test_a_copy_stands_in_for_one_that_finished_beside_it_only_if_it_finishes_too(study, last, points):
    with Recorder(study.store, "s", params=1000, unique=10, unit="examples", planned=100) as old:
        for epoch in range(1, 11):
            old.record(10 * epoch, 3.0)
            if epoch == 2:
                train(study, range(3, last + 1), 2, state=old.state_dict())
    assert study.runs().points.tolist() == points


def test_a_branch_is_requeued_from_its_own_checkpoint_or_its_trunks(study):
    states = train(study, range(1, 11), 3, name="trunk")
    branch = {"name": "cool", "planned": 60}
    train(study, [3, 4], 2, state=states[2], ending=SystemExit(), **branch)
    own = train(study, [3, 4], 1.5, state=states[2], ending=SystemExit(), **branch)
    train(study, [4, 5, 6], 1, state=own[3], planned=60)
    assert listed(study, "points", "attempts", "branched_at") == [["trunk", 10, 1, None], ["cool", 6, 3, 20]]


@pytest.mark.parametrize("other", [{"params": 2000}, {"unique": 20}], ids=str)
def test_a_state_of_another_model_or_other_data_starts_a_new_run(study, other):
    states = train(study, [1, 2], 3, name="small")
    (state,) = train(study, [3], 2, state=states[2], **other).values()
    assert state["trace"]["seen"] == [30]
    assert [row[1:] for row in listed(study, "points", "warm_start")] == [[2, None], [1, True]]
    assert listed(study, "params", "unique")[0] == ["small", 1000, 10]


def test_labels_and_exports_keep_branches_apart(study, tmp_path):
    states = train(study, range(1, 11), 3, name="trunk")
    train(study, [3], 2, name="cool", state=states[2], planned=30)
    study.relabel("trunk", name="base")
    copy = Study(tmp_path / "other", "s")
    assert (copy.add(study.table()), study.add(study.table())) == (Added(2, 13), Added(0, 0))
    assert listed(copy, "trunk", "branched_at") == listed(study, "trunk", "branched_at")
    study.exclude("cool")
    assert set(study.table().run) == {"base"}


RESUMES = st.tuples(
    st.integers(0, 99), st.integers(0, 3), st.sampled_from([None, "a", "b"]), st.booleans(), st.booleans()
)


@given(st.lists(RESUMES, max_size=5))
def test_no_resume_hides_a_point_of_a_finished_run(resumes):
    with tempfile.TemporaryDirectory() as folder:
        study = Study(folder, "s")
        states = list(train(study, range(1, 5), 9, planned=40).values())
        finished = {9 - epoch / 100 for epoch in range(1, 5)}
        for loss, (pick, length, name, crashes, same_plan) in enumerate(resumes, start=1):
            state = states[pick % len(states)]
            epochs = range(int(state["seen"]) // 10 + 1, int(state["seen"]) // 10 + 1 + length)
            planned = 40 if same_plan else 10 * (epochs.stop - 1)
            ending = RuntimeError() if crashes else None
            states += train(
                study, epochs, loss, state=state, name=name, planned=planned, ending=ending
            ).values()
            if not crashes and 10 * (epochs.stop - 1) >= planned:
                finished |= {loss - epoch / 100 for epoch in epochs}
            assert finished <= set(study.table().loss)
