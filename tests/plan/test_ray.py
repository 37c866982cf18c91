"""The searcher under the calls that Ray makes of it, with real runs in a real store."""

import logging
import pickle

import pytest

import advisor

pytest.importorskip("ray")
from advisor.ray import AdvisorSearch

OPTIONS = {"unique": "1B", "compute": 1e19, "sizes": {"s": {"params": "1M", "width": 8}, "l": "100M"}}


@pytest.fixture
def study(tmp_path, monkeypatch):
    monkeypatch.setenv("ADVISOR_CLAIM", "")
    return advisor.Study(tmp_path / "store", "s")


def begin(study, config, share):
    """A trial that has got so far, and has not said that it ended."""

    def train(config):
        sizes = {"params": config["params"], "unique": config["unique"], "planned": config["seen"]}
        run = advisor.Recorder(study.store, study.name, unit="tokens", **sizes)
        run.record(share * config["seen"], 3.0)
        run.flush()
        return run

    return AdvisorSearch.trainable(train)(config)


def drain(search):
    """The configs of trials that all die at once, until the sweep is complete."""
    configs = []
    while (config := search.suggest(str(len(configs)))) != search.FINISHED:
        search.on_trial_complete(str(len(configs)), error=True)
        configs.append(config)
    return configs


def test_trials_get_distinct_runs_and_the_sweep_ends_only_after_them(study):
    search = pickle.loads(pickle.dumps(AdvisorSearch(study, max_runs=2, **OPTIONS)))
    configs = {trial: search.suggest(trial) for trial in "ab"}
    assert configs["a"]["claim"] != configs["b"]["claim"]
    assert configs["a"].keys() >= {"size", "params", "unique", "seen", "epochs"}
    for trial, config in configs.items():
        assert search.suggest("c") is None
        begin(study, config, 1).close()
        search.on_trial_complete(trial, {})
    assert search.suggest("c") == search.FINISHED
    assert study.runs()["status"].tolist() == ["finished"] * 2
    assert not study.store.leases(study.name)


def test_a_killed_trial_frees_its_place_at_once(study):
    search = AdvisorSearch(study, max_runs=1, **OPTIONS)
    run = begin(study, search.suggest("a"), 0.1)
    assert search.suggest("b") is None
    search.on_trial_complete("a", error=True)
    assert study.runs()["status"].tolist() == ["failed"]
    assert isinstance(search.suggest("b"), dict)
    run.close()


@pytest.mark.parametrize(("share", "status"), [(0.3, "stopped"), (1, "finished")])
def test_a_trial_that_ray_stops_is_not_planned_again(study, tmp_path, share, status):
    first = AdvisorSearch(study, max_runs=1, **OPTIONS)
    config = first.suggest("a")
    died, retried = begin(study, config, 0.1), begin(study, config, share)
    first.save(tmp_path / "state")
    (search := AdvisorSearch(study, max_runs=1, **OPTIONS)).restore(tmp_path / "state")
    search.on_trial_complete("a", {})
    for run in (died, retried):
        run.close("preempted")  # Ray ends a trial with SystemExit
    assert study.runs()["status"].tolist() == ["failed", status]
    assert search.suggest("b") == search.FINISHED


def test_a_function_that_always_fails_ends_the_sweep_and_leaves_no_claim(study):
    claims = [config["claim"] for config in drain(AdvisorSearch(study, max_runs=2, **OPTIONS))]
    assert sorted(map(claims.count, set(claims))) == [2, 2]
    assert not study.store.leases(study.name)


def test_a_trial_that_records_nothing_is_told_how_to(study, caplog):
    search = AdvisorSearch(study, max_runs=1, **OPTIONS)
    search.suggest("a")
    with caplog.at_level(logging.WARNING, "advisor"):
        search.on_trial_complete("a", {})
    assert "trial a recorded no run" in caplog.text
    assert search.suggest("b") == search.FINISHED


def test_a_misspelt_option_raises_before_any_trial(study):
    with pytest.raises(TypeError, match="max_run"):
        AdvisorSearch(study, max_run=3)
