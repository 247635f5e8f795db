"""Counting spikes: which clock, which onset, and which trials were recorded at all."""

import datetime

import numpy as np
import pandas as pd
import pynwb
import pytest
from helpers import load, notes, run_study, table
from pynwb.base import ImageReferences, Images
from pynwb.image import GrayscaleImage, IndexSeries
from pynwb.misc import Units
from scipy.io import savemat

from striate import StriateError

WINDOW = [0.05, 0.25]
TABLES = {"stimuli": "images.npy", "spikes": "spikes.csv", "onsets": "onsets.csv", "window": WINDOW}


class Session:
    """Four repeats of 50 images, half a second apart, and four neurons that also fire between them."""

    def __init__(self, seed=0):
        rng = np.random.default_rng(seed)
        self.images = rng.integers(0, 256, (50, 6, 8), np.uint8)
        np.save("images.npy", self.images)
        self.shown = np.concatenate([rng.permutation(50) for _ in range(4)])
        self.onsets = 20 + 0.5 * np.arange(200)
        self.counts = rng.poisson(12 * (self.images[self.shown, 0, :4] / 255) ** 2)
        self.trains = [
            np.sort(
                np.r_[self.onsets.repeat(n) + rng.uniform(*WINDOW, n.sum()), self.onsets + rng.uniform(0.3, 0.5, 200)]
            )
            for n in self.counts.T
        ]
        self.presentations = pd.DataFrame({"image": self.shown, "time": self.onsets})
        self.spikes = pd.concat(pd.DataFrame({"unit": n, "time": times}) for n, times in enumerate(self.trains))

    def expected(self, missing=np.s_[:0]):
        counts, trials = self.counts.astype(float), np.empty((4, 50, 4))
        counts[missing] = np.nan
        trials[np.arange(200) // 50, self.shown] = counts
        return trials

    def read(self, spikes=None, onsets=None, **settings):
        (self.spikes if spikes is None else spikes).to_csv("spikes.csv", index=False)
        (self.presentations if onsets is None else onsets).to_csv("onsets.csv", index=False)
        return load(responses=None, **TABLES | settings)

    def nwb(self, trials=None, **units):
        file = pynwb.NWBFile("test", "test", datetime.datetime(2020, 1, 1, tzinfo=datetime.UTC))
        if trials is not None:
            file.trials = pynwb.epoch.TimeIntervals.from_dataframe(
                trials.eval("stop_time = start_time + 0.4"), "trials"
            )
        sorting = Units(name="units")
        for name in set(units) - {"obs_intervals"}:
            sorting.add_column(name, name)
        for number, times in enumerate(self.trains):
            sorting.add_unit(spike_times=times, **{name: values[number] for name, values in units.items()})
        file.create_processing_module("ecephys", "sorting").add(sorting)
        return file


def read_nwb(file, stimuli="images.npy", **settings):
    if file:
        with pynwb.NWBHDF5IO("s.nwb", "w") as io:
            io.write(file)
    return load(stimuli=stimuli, responses=None, spikes={"path": "s.nwb", **settings}, window=WINDOW)


@pytest.fixture
def session(workdir):
    return Session()


@pytest.mark.parametrize("seed", range(10))
def test_a_clean_session_is_counted_exactly_and_raises_no_doubt(seed, workdir):
    session = Session(seed)
    order = [["time"], ["image", "time"]][seed % 2]
    recording = session.read(session.spikes.sample(frac=1, random_state=seed), session.presentations.sort_values(order))
    np.testing.assert_array_equal(recording.trials, session.expected())
    assert not notes(recording)


@pytest.mark.parametrize(
    ("gap", "missing"), [((99.9, 999), np.s_[160:]), ((0, 30), np.s_[:20]), ((50, 65), np.s_[60:90])]
)
def test_trials_without_a_recording_are_missing(gap, missing, session):
    spikes = session.spikes[~session.spikes.time.between(*gap)]
    recording, expected = session.read(spikes), session.expected(missing)
    # A trial beside the gap may be missing too, since the recording could have stopped inside it.
    assert np.isnan(expected).sum() <= np.isnan(recording.trials).sum() <= np.isnan(expected).sum() + 2 * 4
    np.testing.assert_array_equal(recording.trials, np.where(np.isnan(recording.trials), np.nan, expected))
    assert "missing, not silent" in notes(recording)
    settings = TABLES | {"spikes": {"path": "spikes.csv", "zeros": "real"}}
    assert np.isfinite(load(responses=None, **settings).trials).all()


def test_a_unit_that_was_lost_is_missing_from_then_on(session):
    recording = session.read(session.spikes.query("unit != 2 or time < 95"))
    np.testing.assert_array_equal(recording.trials, session.expected(np.s_[150:, 2]))


def test_blank_and_aborted_trials_are_left_out_and_counted(session):
    extra = pd.DataFrame({"image": ["blank", -1, None, 3], "time": [5, 6, 7, np.nan]})
    recording = session.read(onsets=pd.concat([session.presentations, extra]))
    np.testing.assert_array_equal(recording.trials, session.expected())
    assert "3 rows of 204" in notes(recording)
    assert "no onset: 1 row" in notes(recording)


def test_units_of_two_probes_are_not_merged(session):
    spikes = session.spikes.assign(
        probe=lambda t: t.unit // 2, unit=lambda t: t.unit % 2, amplitude=lambda t: t.time**0.5
    )
    np.testing.assert_array_equal(session.read(spikes).trials, session.expected())
    with pytest.raises(StriateError, match='differ in "bank"'):
        session.read(spikes.rename(columns={"probe": "bank"}))


def test_a_unit_whose_spikes_wander_between_channels_is_not_split(session):
    spikes = session.spikes.assign(channel=lambda t: 10 * t.unit + np.arange(len(t)) % 2)
    with pytest.raises(StriateError, match='more than one "channel"'):
        session.read(spikes)


@pytest.mark.parametrize("share", [1, 0.3])
def test_doubled_spikes_count_once(share, session):
    recording = session.read(pd.concat([session.spikes, session.spikes[session.spikes.time < 20 + 101 * share]]))
    np.testing.assert_array_equal(recording.trials, session.expected())
    assert "copies of another" in notes(recording)


def test_spikes_that_share_a_tick_of_a_coarse_clock_all_count(session):
    binned = session.spikes.assign(time=np.floor(session.spikes.time * 20) / 20 + 0.01)
    np.testing.assert_array_equal(session.read(binned).trials, session.expected())


@pytest.mark.parametrize("which", ["spikes", "onsets"])
@pytest.mark.parametrize("column", [None, "block"])
def test_a_clock_that_starts_again_is_refused(which, column, session):
    rows = session.spikes if which == "spikes" else session.presentations
    block = (rows.time - 20) // 50
    rows = rows.assign(time=rows.time - 49.75 * block, **{column: block} if column else {})
    with pytest.raises(StriateError, match=r"clock (had )?started again"):
        session.read(**{which: rows})


def test_overlapping_windows_need_to_be_wanted(session):
    with pytest.raises(StriateError, match="overlap: true"):
        session.read(window=[0.05, 1.25])
    assert "share spikes" in notes(session.read(window=[0.05, 1.25], overlap=True))


@pytest.mark.parametrize("shift", [-7.3, 0.3, 12])
def test_a_clock_offset_is_found_and_measured(shift, session):
    (sentence,) = session.read(session.spikes.assign(time=session.spikes.time + shift)).notes["misalignments"]
    assert float(sentence.split("shifted by ")[1].split()[0]) == pytest.approx(shift, abs=0.1)
    run_study(dataset=TABLES)
    assert sentence in table("findings").query("question == 'alignment'").sentence.tolist()


def test_the_stimulus_onset_outranks_the_trials_start(session):
    trials = pd.DataFrame({"image": session.shown, "start_time": session.onsets - 0.2})
    for column in ({"stimOn_times": session.onsets}, {"stimulus_onset": 0.2}):
        np.testing.assert_array_equal(session.read(onsets=trials.assign(**column)).trials, session.expected())
        np.testing.assert_array_equal(read_nwb(session.nwb(trials.assign(**column))).trials, session.expected())
    with pytest.raises(StriateError, match='"flip" holds a time within each trial'):
        session.read(onsets=trials.assign(flip=session.onsets))


def test_an_allen_table_with_blanks_invalid_times_and_units_to_choose(session):
    trials = pd.DataFrame({"start_time": np.r_[session.onsets, 130], "frame": np.r_[session.shown, -1.0]})
    held = [[[0.0, 70.1], [70.1, 200.0]]] * 3 + [[[0.0, 95.0]]]
    file = session.nwb(
        trials.assign(stimulus_name="natural_scenes", stimulus_index=5.0),
        quality=["good", "noise", "good", "good"],
        obs_intervals=held,
    )
    file.add_invalid_time_interval(start_time=30.2, stop_time=39.9)
    expected = session.expected(np.s_[20:40])
    expected[3, :, 3] = np.nan
    recording = read_nwb(file)
    np.testing.assert_array_equal(recording.trials, expected)
    assert all(words in notes(recording) for words in ("invalid_times", "obs_intervals", '"noise"', "blank screen"))
    np.testing.assert_array_equal(read_nwb(None, select={"quality": "good"}).trials, expected[..., [0, 2, 3]])
    with pytest.raises(StriateError, match='no column "qualty"'):
        read_nwb(None, select={"qualty": "good"})


def test_an_index_series_gives_the_onsets_and_its_templates_the_images(session):
    file, pictures = (
        session.nwb(),
        [GrayscaleImage(name=f"i{n}", data=pixels) for n, pixels in enumerate(session.images)],
    )
    stack = Images(
        name="scenes", images=pictures, order_of_images=ImageReferences(name="order_of_images", data=pictures)
    )
    file.add_stimulus_template(stack)
    shown = session.shown.astype(np.uint32)
    file.add_stimulus(
        IndexSeries(name="shown", data=shown, indexed_images=stack, unit="N/A", timestamps=session.onsets)
    )
    recording = read_nwb(file, stimuli=None)
    np.testing.assert_array_equal(recording.trials, session.expected())
    np.testing.assert_array_equal(recording.images[:50], session.images)


def padded(trains, filler):
    longest = max(map(len, trains))
    return np.array([np.pad(times, (0, longest - len(times)), constant_values=filler) for times in trains])


def as_cells(entries):
    return np.array([*entries, None], object)[:-1]


@pytest.mark.parametrize(
    "variables",
    [
        lambda trains: {"spikes": as_cells([times[:, None] for times in trains]), "fs": 30_000},
        lambda trains: {"units": np.rec.fromarrays([as_cells(trains), list("abcd")], names="times,name")},
        lambda trains: {"t": padded(trains, np.nan)},
        lambda trains: {"t": padded(trains, 0).T},
        lambda trains: {f"sig{n}": times for n, times in enumerate(padded(trains, np.nan))} | {"onsets": [1.0, 2]},
    ],
    ids=["cell", "struct array", "NaN padding", "zero padding", "vectors"],
)
def test_spike_times_in_matlabs_forms(variables, session):
    savemat("s.mat", variables(session.trains))
    session.presentations.to_csv("onsets.csv", index=False)
    np.testing.assert_array_equal(load(responses=None, **TABLES | {"spikes": "s.mat"}).trials, session.expected())


def test_one_probe_can_slip_or_stop_alone(session):
    spikes = session.spikes.assign(probe=lambda t: t.unit // 2)
    (sentence,) = session.read(spikes.assign(time=spikes.time + 2 * spikes.probe)).notes["misalignments"]
    assert "on probe 1" in sentence
    recording = session.read(spikes.query("probe == 0 or not 50 < time < 65"))
    assert np.isnan(recording.trials[..., 2:][np.isnan(session.expected(np.s_[60:90])[..., 2:])]).all()
    np.testing.assert_array_equal(recording.trials[..., :2], session.expected()[..., :2])


def test_a_delay_is_asked_about_and_then_added_to_the_start(session):
    trials = pd.DataFrame({"image": session.shown, "trial_start": session.onsets - 0.2, "stim_delay": 0.2})
    with pytest.raises(StriateError, match='time: "stim_delay"'):
        session.read(onsets=trials)
    stated = TABLES | {"onsets": {"path": "onsets.csv", "columns": {"time": "stim_delay"}}}
    np.testing.assert_array_equal(load(responses=None, **stated).trials, session.expected())


def test_kilosorts_two_vectors_and_a_column_for_each_unit(session):
    session.read()
    spikes = pd.concat([session.spikes, session.spikes.assign(unit=-1)]).sort_values("time")
    np.savez("s.npz", spike_times=spikes.time, spike_clusters=spikes.unit)
    pd.DataFrame(padded(session.trains, np.nan).T).add_prefix("unit").to_csv("s.csv", index=False)
    for name in ("s.npz", "s.csv"):
        np.testing.assert_array_equal(load(responses=None, **TABLES | {"spikes": name}).trials, session.expected())


def test_samples_against_milliseconds_are_a_finding(session):
    spikes = session.spikes.assign(time=(30_000 * (session.spikes.time - 20)).round())
    recording = session.read(spikes, session.presentations.eval("time = 1000 * (time - 19)"), window=[50, 250])
    assert "as samples would" in recording.notes["misalignments"][0]
