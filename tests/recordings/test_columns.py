"""Every column of a table is used, named as left out, or asked about."""

import html
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from helpers import OWN_FILES, command, load, notes, run_study, write_study
from PIL import Image

from striate import StriateError
from striate.recordings.store import describe


@pytest.fixture
def counts(workdir):
    """Three repeats of 40 images for four neurons."""
    rng = np.random.default_rng(0)
    np.save("images.npy", rng.integers(0, 256, (40, 8, 8), np.uint8))
    return rng.poisson(rng.gamma(2, 1, (40, 4)), (3, 40, 4)).astype(float)


def long(counts):
    return xr.DataArray(counts, dims=("repeat", "image", "neuron")).to_dataframe("count").reset_index()


def wide(counts):
    return long(counts).pivot_table("count", ["repeat", "image"], "neuron").add_prefix("n").reset_index()


def read(table, **settings):
    table.to_csv("t.csv", index=False)
    return load(responses={"path": "t.csv", **settings})


@pytest.mark.parametrize("place", ["probe", "Shank", "channel", "session_id", "animal", "tetrode", "day"])
def test_numbers_that_start_again_are_other_neurons(place, counts):
    table = long(counts)
    recording = read(table.assign(**{place: table.neuron // 2, "neuron": table.neuron % 2}))
    np.testing.assert_array_equal(recording.trials, counts)
    assert recording.by_neuron["neuron"].tolist() == ["0:0", "0:1", "1:0", "1:1"]
    assert place in notes(recording)


def test_a_table_of_labels_is_joined_by_all_the_columns_of_a_name(counts):
    table = long(counts)
    table.assign(probe=table.neuron // 2, neuron=table.neuron % 2).to_csv("t.csv", index=False)
    Path("n.csv").write_text(
        "unit,probe,depth,quality\n1,1,40,good\n0,1,30,good\n1,0,20,noise\n0,0,10,good\n7,0,5,mua\n"
    )
    recording = load(
        responses="t.csv", neuron_info={"path": "n.csv", "select": {"quality": "good", "depth": {"max": 35}}}
    )
    assert recording.by_neuron["depth"].tolist() == [10, 30]
    np.testing.assert_array_equal(recording.trials, counts[..., [0, 2]])
    assert '2 neurons, "0:1", "1:1"' in notes(recording)


def test_a_channel_is_the_neuron_where_there_are_no_units(counts):
    np.testing.assert_array_equal(read(long(counts).rename(columns={"neuron": "channel"})).trials, counts)


def test_two_sessions_under_the_same_headers(counts):
    days = pd.concat([wide(counts).assign(session="mon"), wide(counts[::-1]).assign(session="tue")])
    recording = read(days)
    np.testing.assert_array_equal(recording.trials, np.concatenate([counts, counts[::-1]], 2))
    assert recording.by_neuron["session"].tolist() == 4 * ["mon"] + 4 * ["tue"]
    np.testing.assert_array_equal(read(days, columns={"repeat": "session"}).trials, np.r_[counts, counts[::-1]])


@pytest.mark.parametrize("shape", [long, wide])
@pytest.mark.parametrize("column", ["time_bin", "contrast", "time", "opto"])
def test_rows_that_differ_in_a_condition_are_no_repeats(shape, column, counts):
    table = pd.concat([shape(counts).assign(**{column: 0.5}), shape(counts + 1).assign(**{column: 1})])
    with pytest.raises(StriateError, match=f'"{column}"'):
        read(table.drop(columns="repeat"))
    np.testing.assert_array_equal(read(table, select={column: 0.5}, ignore=column).trials, counts)


def test_case_alone_may_tell_neurons_apart(counts):
    table = long(counts).assign(neuron=lambda t: t.neuron.map(dict(enumerate(["A1", "a1", "B1", "b1"]))))
    for each in (
        table,
        table.drop(columns="repeat"),
        wide(counts).set_axis(["repeat", "image", *table.neuron[:4]], axis=1),
    ):
        np.testing.assert_array_equal(read(each).trials, counts)
    table = long(counts[..., :1]).assign(neuron=lambda t: np.where(t.repeat == 2, "a1", "A1"))
    recording = read(table)
    np.testing.assert_array_equal(recording.trials, counts[..., :1])
    assert "A1 and a1" in notes(recording)


@pytest.mark.parametrize("name", ["temperature", "mystery3"])
def test_a_column_unlike_the_neurons_is_asked_about(name, counts):
    table = wide(counts).assign(**{name: np.random.default_rng(0).random(120)})
    with pytest.raises(StriateError, match=f'"{name}" may not be neurons'):
        read(table)
    assert read(table, keep=name).trials.shape[2] == 5
    np.testing.assert_array_equal(read(table, ignore=name).trials, counts)


def test_a_long_table_with_an_unusual_neuron_column_is_not_read_as_wide(counts):
    table = long(counts).rename(columns={"neuron": "nid"})
    with pytest.raises(StriateError, match="names the neuron"):
        read(table)
    np.testing.assert_array_equal(read(table, columns={"neuron": "nid"}).trials, counts)


def test_shuffled_numbers_under_an_unusual_header_are_not_passed_over(counts):
    table = wide(counts[:1]).drop(columns="repeat").rename(columns={"image": "index"}).sample(frac=1, random_state=0)
    with pytest.raises(StriateError, match='"index" numbers or names the rows'):
        read(table)
    np.testing.assert_array_equal(read(table, columns={"stimulus": "index"}).trials, counts[:1])


@pytest.mark.parametrize("shape", [long, wide])
def test_labels_are_used_where_they_stand(shape, counts):
    fold = np.resize(["train", "train", "val", "test"], 20).repeat(2)
    table = shape(counts).assign(fold=lambda t: fold[t.image], family_id=lambda t: t.image // 2, animal_id="M1")
    recording = describe(read(table), None)
    assert recording.split.values.tolist() == [{"val": "validation"}.get(name, name) for name in fold]
    assert recording.group.values.tolist() == (np.arange(40) // 2).tolist()
    assert set(recording.subject.values) == {"M1"}

    pd.DataFrame({"split": np.resize(["train", "val", "test"], 40)}).to_csv("i.csv", index=False)
    with pytest.raises(StriateError, match="disagree on the images' split"):
        load(responses="t.csv", stimulus_info="i.csv")


def test_file_names_that_look_like_numbers_are_names(counts):
    order = np.random.default_rng(0).permutation(40)
    pd.DataFrame({"image": [f"{number + 1}.png" for number in order], "type": "x"}).to_csv("i.csv", index=False)
    long(counts).assign(image=lambda t: (t.image + 1).astype(str) + ".png").to_csv("t.csv", index=False)
    np.testing.assert_array_equal(load(responses="t.csv", stimulus_info="i.csv").trials, counts[:, order])


def test_numbers_that_could_start_at_either_are_asked_about(counts):
    table = long(counts).query("0 < image < 39")
    with pytest.raises(StriateError, match="could start at 0 or at 1"):
        read(table)
    recording = read(table, first=0)
    np.testing.assert_array_equal(recording.trials, counts[:, 1:39])
    np.testing.assert_array_equal(recording.images[:38], np.load("images.npy")[1:39])


def save_pictures():
    Path("pictures").mkdir()
    for number, pixels in enumerate(np.load("images.npy")):
        Image.fromarray(pixels).save(f"pictures/{number}.png")


def test_an_unused_image_and_other_files_are_left_out_by_name(counts):
    save_pictures()
    Image.new("L", (3, 5)).save("pictures/10 fixation.png")
    Path("pictures/notes.txt").touch()
    long(counts).to_csv("t.csv", index=False)
    recording = load(stimuli="pictures", responses="t.csv")
    np.testing.assert_array_equal(recording.trials, counts)
    np.testing.assert_array_equal(recording.images[:40], np.load("images.npy"))
    assert '"10 fixation.png"' in notes(recording)
    assert '"notes.txt"' in notes(recording)


def test_features_are_joined_by_name_or_by_a_stated_order(lab):
    save_pictures()
    Image.new("L", (28, 24)).save("pictures/50b.png")
    long(lab[1]).dropna().to_csv("t.csv", index=False)
    names = np.array([f"{number}.png" for number in range(150)])
    features, alphabetical = lab[0][:, ::4, ::4].reshape(150, -1), names.argsort()
    shuffled = np.random.default_rng(0).permutation(150)
    np.save("natural.npy", features), np.save("sorted.npy", features[alphabetical])
    np.save("whole.npy", np.insert(features, 51, 0, axis=0))
    np.save("listed.npy", features[shuffled]), np.savetxt("names.txt", names[shuffled], "%s")
    np.savez("named.npz", layer=features[shuffled], names=names[shuffled])
    dataset = {"stimuli": "pictures", "responses": "t.csv"}
    with pytest.raises(StriateError, match="order: alphabetical"):
        run_study(dataset=dataset, models=[{"name": "f", "features": "sorted.npy"}])
    with pytest.raises(StriateError, match='"order" does not apply'):
        run_study(dataset=dataset, models=[{"name": "f", "features": {"path": "named.npz", "order": "natural"}}])
    orders = {"natural": "natural", "whole": "natural", "sorted": "alphabetical", "listed": "names.txt"}
    models = [{"name": name, "features": {"path": f"{name}.npy", "order": order}} for name, order in orders.items()]
    r = (
        run_study(dataset=dataset, models=[*models, {"name": "named", "features": "named.npz"}])
        .r.to_numpy()
        .reshape(5, 3)
    )
    assert r.min() > 0.6
    np.testing.assert_array_equal(r, np.tile(r[0], (5, 1)))


@pytest.mark.parametrize("code", [-1, -999, 9999])
@pytest.mark.parametrize(
    "transform", [lambda counts: counts, lambda counts: counts + np.random.default_rng(0).normal(size=counts.shape)]
)
def test_a_code_for_no_trial_is_asked_about(code, transform, counts):
    values = transform(counts)
    lost = np.random.default_rng(1).random(values.shape) < 0.05
    np.save("counts.npy", np.where(lost, code, values))
    with pytest.raises(StriateError, match=f"missing: {code}"):
        load()
    np.testing.assert_array_equal(
        load(responses={"path": "counts.npy", "missing": code}).trials, np.where(lost, np.nan, values)
    )
    assert (load(responses={"path": "counts.npy", "missing": []}).trials == code).sum() == lost.sum()


@pytest.mark.parametrize(
    "padding", [np.s_[3], np.s_[2:, :, :5], np.s_[:, :150, 10:], np.s_[2:, ::3], np.s_[1, 5::17]], ids=str
)
def test_zeros_that_pad_are_asked_about(padding, workdir):
    rng = np.random.default_rng(0)
    np.save("images.npy", rng.integers(0, 256, (300, 4, 4), np.uint8))
    counts = 1.0 + rng.poisson(rng.gamma(2, 1, (300, 20)), (4, 300, 20))
    counts[padding] = 0
    np.save("counts.npy", counts)
    with pytest.raises(StriateError, match="zeros: padding"):
        load()
    np.testing.assert_array_equal(load(responses={"path": "counts.npy", "zeros": "real"}).trials, counts)
    counts[padding] = np.nan
    np.testing.assert_array_equal(load(responses={"path": "counts.npy", "zeros": "padding"}).trials, counts)


@pytest.mark.parametrize("seed", range(30))
def test_honest_responses_raise_no_question(seed, workdir):
    """Sparse or dense, with shared gain, drift and missing trials, as counts, rates or fluorescence."""
    rng = np.random.default_rng(seed)
    repeats, images, neurons = rng.choice([1, 2, 5]), rng.choice([60, 400]), rng.choice([3, 6, 80])
    rates = rng.gamma(rng.choice([0.5, 2]), 1, (images, neurons)) * rng.lognormal(rng.normal(), 1, neurons)
    gain = rng.gamma(10, 0.1, (repeats, images, 1)) * np.linspace(1.2, 0.8, repeats)[:, None, None]
    counts = rng.poisson(rates * gain).astype(float)
    values = [counts, counts / 0.3, counts + rng.normal(size=counts.shape)][seed % 3]
    values[rng.random(values.shape) < 0.02] = np.nan
    np.save("images.npy", rng.integers(0, 256, (images, 4, 4), np.uint8)), np.save("counts.npy", values)
    np.testing.assert_array_equal(load().trials, values)


@pytest.mark.parametrize("scale", [1, 4, 1 / 0.3])
def test_rows_of_zero_that_were_left_out_are_asked_about(scale, counts):
    table = long((counts * scale).round(2)).query("count > 0")
    with pytest.raises(StriateError, match="absent: zero"):
        read(table)
    np.testing.assert_array_equal(read(table, absent="zero").trials, (counts * scale).round(2))
    assert np.isnan(read(table, absent="missing").trials).sum() == (counts == 0).sum()


def test_seven_thousand_neurons(counts):
    values = np.random.default_rng(0).random((40, 7000))
    np.testing.assert_array_equal(read(pd.DataFrame(values).add_prefix("n")).trials[0], values)


EXTRAS = {
    "index": lambda table, rng: np.arange(len(table)),
    "pupil size": lambda table, rng: rng.normal(3, 0.2, len(table)).round(1),
    "RT": lambda table, rng: rng.integers(200, 400, len(table)),
    "timestamp": lambda table, rng: 10 + 0.5 * (table.repeat * 40 + table.image),
    "experimenter": lambda table, rng: "J\N{LATIN SMALL LETTER O WITH DIAERESIS}rg",
}


@pytest.mark.parametrize("seed", range(60))
def test_any_way_of_saving_a_table_gives_its_trials_and_names_the_rest(seed, counts):
    rng = np.random.default_rng(seed)
    values = counts if seed % 2 else (counts + rng.normal(size=counts.shape)).round(2)
    values[0, 1:][rng.random(values[0, 1:].shape) < 0.1] = np.nan
    table = [long, wide][rng.integers(2)](values)
    extras = list(rng.choice(list(EXTRAS), rng.integers(4), replace=False))
    table = table.assign(**{name: EXTRAS[name](table, rng) for name in extras})
    blanks = table[table.image == 0].assign(image=rng.choice(["-1", "blank", "Grey"]))[: rng.integers(3)]
    table = pd.concat([table.assign(image=table.image + rng.integers(2)), blanks]).sample(frac=1, random_state=seed)
    table = table.rename(
        columns={"image": rng.choice(["Image", "stim_id", "ImageNo"]), "neuron": rng.choice(["Unit", "cell id"])}
    )
    separator = rng.choice([",", ";", "\t"])
    text = table.to_csv(
        sep=separator,
        decimal="," if separator == ";" else ".",
        index=False,
        na_rep=rng.choice(["", "NA", "NaN"]),
        lineterminator=rng.choice(["\n", "\r\n"]),
    )
    Path("t.csv").write_bytes(text.encode(rng.choice(["utf-8", "utf-8-sig", "utf-16", "cp1252"])))

    recording = load(responses="t.csv")
    np.testing.assert_array_equal(recording.trials, values)
    account = "\n".join(recording.notes["account"])
    assert all(f'"{column}"' in account for column in table)
    assert all(f'"{name}"' in notes(recording) for name in extras)
    assert ("blank screen" in notes(recording)) == bool(len(blanks))


def test_check_and_the_report_show_the_account(lab):
    long(lab[1]).assign(**{"<b>pupil": 3}).to_csv("t.csv", index=False)
    dataset = OWN_FILES | {"responses": "t.csv"}
    lines = command("striate", "check", write_study(dataset=dataset)).splitlines()
    left_out = 'left out of t.csv, as not used: 1 column, "<b>pupil".'
    assert {"Responses matched to images by number, counting from 0", f"Note: {left_out}"} <= set(lines)
    run_study(report=True, dataset=dataset)
    page = Path("results/s/report.html").read_text()
    assert "<b>pupil" not in page
    assert all(text in html.unescape(page) for text in (left_out[1:], '"count" as the response'))


@pytest.mark.parametrize("name", ["TTL1", "n1_sd", "Unnamed: 0.1"])
def test_a_number_in_its_name_does_not_make_a_column_a_neuron(name, counts):
    with pytest.raises(StriateError, match="may not be neurons"):
        read(wide(counts).assign(**{name: np.random.default_rng(0).integers(0, 9, 120)}))


@pytest.mark.parametrize(
    "column",
    [{"eye": lambda t: t.repeat % 2}, {"speed": lambda t: t.repeat}, {"contrast": lambda t: np.sin(t.index)}],
)
def test_a_condition_is_not_taken_for_behaviour_or_a_time_stamp(column, counts):
    with pytest.raises(StriateError, match="may not be repeats"):
        read(long(counts).assign(**column))


def test_sessions_that_are_numbered_afresh_for_each_animal_are_not_merged(counts):
    recording = read(long(counts).assign(mouse=lambda t: t.neuron // 2, session=lambda t: t.neuron % 2))
    assert recording.by_neuron["session"].tolist() == ["0:0", "0:1", "1:0", "1:1"]


def test_omitted_zeros_show_through_measured_durations_and_a_stray_zero(counts):
    table = long(counts / np.random.default_rng(0).uniform(0.24, 0.26, (3, 40, 1)))
    with pytest.raises(StriateError, match="absent: zero"):
        read(table.drop(table.index[table["count"] == 0][1:]))


def test_restoring_zeros_invents_no_trial(counts):
    counts[2, 10:] = np.nan
    np.testing.assert_array_equal(read(long(counts).query("count > 0"), absent="zero").trials, counts)
    with pytest.raises(StriateError, match="which of them took place"):
        read(long(counts[..., :1]).query("count > 0"), absent="zero")


def test_two_codes_do_not_hide_each_other(counts):
    counts[0, :3], counts[1, :3] = -1, -2
    with pytest.raises(StriateError, match=r"missing: \[-2, -1\]"):
        read(long(counts))


def test_merged_cells_are_not_blank_trials(counts):
    wide(counts).query("repeat == 0 or image < 4").set_index(["image", "repeat"]).sort_index().to_excel("t.xlsx")
    with pytest.raises(StriateError, match='"image" is blank'):
        load(responses="t.xlsx")


def test_the_row_numbers_that_r_and_pandas_add_name_no_image(counts):
    save_pictures()
    table = pd.DataFrame(counts[0], range(1, 41)).add_prefix("n")
    table.to_csv("t.csv")
    table.rename(index=str).to_csv("t.txt", sep=" ", index_label=False, quoting=2)
    for name in ("t.csv", "t.txt"):
        np.testing.assert_array_equal(load(stimuli="pictures", responses=name).trials, counts[:1])
