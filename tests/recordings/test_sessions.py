"""Sessions with their own images, neurons and files."""

import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import command, run_study, table
from scipy import stats

from striate import StriateError, open_study
from striate.recordings.cohorts import folds_of
from striate.recordings.loading import load_recording
from striate.recordings.store import describe
from striate.scoring.scores import Scorer
from striate.study.dataset import Dataset
from striate.study.load import load_study

PIXELS = [{"name": "pixels", "sizes": [6]}]
POOL = np.random.default_rng(0).integers(0, 256, (2000, 6, 6)).astype(np.uint8)


def session(name, rows, neurons=3, repeats=2, **more):
    """Neuron n follows pixel (n, n)."""
    images, places = POOL[rows], np.arange(neurons) % 6
    np.save(f"{name}_images.npy", images)
    rates = 1 + images[:, places, places] / 25
    np.save(f"{name}.npy", np.random.default_rng(len(rows)).poisson(rates, (repeats, *rates.shape)))
    return {"name": name, "stimuli": f"{name}_images.npy", "responses": f"{name}.npy", **more}


def described(*sessions, groups=(), **more):
    dataset = Dataset(sessions=list(sessions), **more)
    return describe(load_recording(dataset, groups), dataset)


def test_sessions_run_as_one_study_and_a_shared_image_is_in_one_fold(workdir):
    sessions = [
        session("mon", range(120), subject="A"),
        session("tue", range(60, 150), 4, 1, subject="B"),
        session("wed", range(200, 320), 2, 3, subject="B"),
    ]
    scores = run_study(report=True, dataset={"sessions": sessions}, models=PIXELS)
    neurons, split = table("neurons"), table("split")
    assert neurons.neuron.is_unique
    assert neurons.groupby(["session", "subject"]).n_test.agg(list).tolist() == [[120] * 3, [90] * 4, [120] * 2]
    assert split.fold[60:120].tolist() == split.fold[120:180].tolist()
    assert scores.r.min() > 0.6
    assert "ceiling" not in Path("results/s/figures/best.txt").read_text()  # which only some sessions have
    assert scores.feve.notna().tolist() == [True] * 3 + [False] * 4 + [True] * 2
    np.testing.assert_allclose(table("groups").r, [scores.r[:3].mean(), scores.r[3:].mean()], atol=1e-6)

    predicted = open_study("results/s").load("pixels").predict(POOL[1000:1200]).values
    followed = [0, 1, 2, 0, 1, 2, 3, 0, 1]
    assert stats.pearsonr(predicted, POOL[1000:1200, followed, followed]).statistic.min() > 0.85
    assert "Neurons: 9 " in command("striate", "check", "study.yaml")


def test_a_session_scores_as_it_does_alone(workdir):
    pd.DataFrame({"image": range(100), "split": np.resize(["train", "train", "validation", "test"], 100)}).to_csv(
        "split.csv", index=False
    )
    first = session("mon", range(100), stimulus_info="split.csv")
    alone = run_study(dataset={key: value for key, value in first.items() if key != "name"}, models=PIXELS)
    together = run_study(dataset={"sessions": [session("tue", range(100, 300), 5), first]}, models=PIXELS)
    np.testing.assert_allclose(together[["r", "feve"]][5:], alone[["r", "feve"]], atol=2e-3)
    assert table("split").split[:200].value_counts().to_dict() == pytest.approx(
        {"train": 128, "test": 40, "validation": 32}, abs=1
    )


def test_a_session_with_no_test_images_is_left_out(workdir):
    for name, splits in (("a", ["train", "validation", "test"]), ("b", ["train", "validation"])):
        pd.DataFrame({"image": range(60), "split": np.resize(splits, 60)}).to_csv(f"{name}.csv", index=False)
    sessions = [
        session(name, range(start, start + 60), stimulus_info=f"{name}.csv") for name, start in (("a", 0), ("b", 60))
    ]
    run_study(dataset={"sessions": sessions}, models=PIXELS)
    assert table("neurons").flag.tolist() == ["ok"] * 3 + ["no_test_signal"] * 3


def test_memory_follows_the_trials_that_exist(workdir):
    def peak(count):
        sessions = [session(f"s{n}", range(50 * n, 50 * n + 50), 100, 4) for n in range(count)]
        recording = load_recording(dataset := Dataset(sessions=sessions))
        tracemalloc.start()
        stored = describe(recording, dataset)
        assert len(Scorer(stored).neurons) == 100 * count
        assert all(len(fold.test) == 10 * count for fold in folds_of(stored))
        used = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return used

    assert peak(32) < 0.5 * 8 * 4 * 1600 * 3200


def test_one_table_can_label_the_neurons_of_all_sessions(workdir):
    rows = [f"{name.upper()},{n}.0,{'V1' if n else 'V2'}" for name in ("tue", "mon") for n in (2, 0, 1)]
    Path("neurons.csv").write_text("\n".join(["session,neuron,area", *rows]))
    sessions = session("mon", range(60)), session("tue", range(60, 120))
    assert (
        described(*sessions, groups=["area"], neuron_info="neurons.csv").area.values.tolist() == ["V2", "V1", "V1"] * 2
    )


@pytest.mark.parametrize("name", ["0107", "2024_03_01", "2024-03-01", "1.10", "12:30", "NO"])
def test_names_and_labels_stay_as_typed(workdir, name):
    entry = f"{{name: {name}, subject: {name}, stimuli: a.npy, responses: b.npy}}"
    Path("s.yaml").write_text(f"study: s\nmodels: pixels\ndataset: {{crop: 010, sessions: [{entry}]}}")
    dataset = load_study([Path("s.yaml")]).dataset
    assert (dataset.sessions[0].name, dataset.sessions[0].labels, dataset.crop) == (name, {"subject": name}, (10, 10))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"name": "MON"}, 'two sessions are called "mon"'),
        ({"crop": 4}, "applies to all sessions"),
        ({"respones": "x.npy"}, 'Did you mean "responses"'),
        ({"folds": 3}, "a setting of another section"),
        ({"families": "info.csv"}, "names a file"),
        ({"responses": "mon.npy"}, 'In session "tue"'),
        ({"stimuli": "large.npy"}, "6 x 6 and 12 x 12 pixels"),
        ({"stimuli": "unit.npy"}, "different scales"),
    ],
)
def test_a_mistake_names_its_session_and_cause(workdir, change, message):
    np.save("large.npy", POOL[:80].repeat(2, 1).repeat(2, 2))
    np.save("unit.npy", POOL[:80] / 255 - 0.5)
    with pytest.raises(StriateError, match=message):
        run_study(dataset={"sessions": [session("mon", range(60)), session("tue", range(80)) | change]})


def test_a_session_with_nothing_to_learn_from_is_refused(workdir):
    pd.DataFrame({"image": range(30), "split": "test"}).to_csv("split.csv", index=False)
    with pytest.raises(StriateError, match='neuron "b:0" has no training images'):
        described(session("a", range(100)), session("b", range(100, 130), stimulus_info="split.csv"))
