from pathlib import Path

import numpy as np
import pytest
from helpers import OWN_FILES, ROOT, plan_study, write_study

from striate import StriateError
from striate.pipeline.image_plan import ImagePlan
from striate.study.load import load_study


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"modles": ["pixels"]}, 'unknown key "modles". Did you mean "models"'),
        ({"dataset": OWN_FILES | {"corp": 8}}, 'in dataset: unknown key "corp". Did you mean "crop"'),
        ({"dataset": OWN_FILES | {"crop": 25}}, "crop, 25 x 25, is larger than the images, 24 x 28"),
        ({"dataset": OWN_FILES | {"crop": 10, "centre": [2, 14]}}, "leaves the 24 x 28 images"),
        ({"dataset": OWN_FILES | {"n_neurons": 3}}, "does not apply to your own files"),
        ({"dataset": OWN_FILES | {"stimuli": "image.npy"}}, "image.npy does not exist"),
        ({"dataset": {"name": "cadena"}}, 'Did you mean "cadena2019"'),
        ({"models": ["gabbor"]}, 'Did you mean "gabor"'),
        ({"models": [{"name": "vgg16", "layers": ["conv31"]}]}, 'no layer "conv31". Did you mean "conv3_1"'),
        ({"models": [{"name": "vgg16", "controls": ["singel_relu"]}]}, 'Did you mean "single_relu"'),
        ({"models": [{"name": "vgg16", "weights": "randon"}]}, "must be pretrained, random"),
        ({"models": [{"name": "pixels", "weights": "random"}]}, "does not apply to pixels"),
        ({"models": ["vgg16", {"name": "vgg16", "weights": "counts.npy"}]}, 'Give one a "label"'),
        ({"models": [{"name": "pixels", "label": "fit"}]}, "already the name of a target"),
        ({"models": ["alexnet_modified"]}, "nothing to fit"),
        ({"readout": {"penalty": -1}}, 'positive number or "auto"'),
        ({"readout": {"solver": "adam"}}, "needs a number"),
        ({"readout": {"kind": "ridge", "link": "exp"}}, '"link" applies only to the Poisson family'),
        ({"statistics": {"resamples": 100_000}}, "resamples: input should be less than or equal to 20000"),
        ({"dataset": OWN_FILES | {"stimuli": {"path": "images.npy", "missing": 0}}}, 'does not apply to "stimuli"'),
        ({"study": "../elsewhere"}, "folder name"),
    ],
)
def test_a_mistake_is_named(lab, settings, message):
    with pytest.raises(StriateError, match=message):
        plan_study(**settings)


def test_differing_counts_are_named(lab):
    np.save("counts.npy", lab[1][:, 1:])
    with pytest.raises(StriateError, match=r"counts.npy.* 149 .*images.npy.* 150"):
        plan_study()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("models: [pixels]", "must name its study"),
        ("study: a\nstudy: b", 'line 2: "study" is set twice'),
        ("study: [a", "not valid YAML"),
        ("a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(12)), "anchors"),
        ("study: &a [*a]", "anchors"),
    ],
)
def test_a_malformed_file_is_named(workdir, text, message):
    Path("study.yaml").write_text(text)
    with pytest.raises(StriateError, match=message):
        load_study([Path("study.yaml")])


def test_a_study_stands_alone_unless_it_extends_the_paper(workdir):
    alone = load_study([write_study()])
    assert (alone.dataset.crop, alone.readout.penalty, alone.figures) == (None, "auto", {})
    extended = load_study([write_study(extends="paper")])
    assert (extended.dataset.name, extended.dataset.crop, extended.readout.penalty) == (None, (80, 80), 0.03)


def test_overrides_alone_overlay_the_paper():
    study = load_study([], {"study": "again", "readout": {"penalty": "0.05"}, "dataset": {"crop": None}})
    assert (study.readout.penalty, study.seeds, study.dataset.name, study.dataset.crop) == (
        0.05,
        10,
        "cadena2019",
        None,
    )


def test_paths_are_relative_to_the_study_file(workdir, monkeypatch):
    path = write_study().absolute()
    monkeypatch.chdir("/")
    assert load_study([path]).dataset.stimuli.path == workdir / "images.npy"


def test_the_papers_study_holds_every_fit(workdir):
    def fits(plan):
        return [(run.model, run.source.variant) for run in plan.runs for _ in run.layers]

    without, whole = (fits(ImagePlan(load_study([], changes))) for changes in ({}, {"imagenet": "imagenet"}))
    assert (len(without), len(whole)) == (1102, 1142)
    assert sum(model == "gabor" for model, _ in whole) == 273
    assert ("alexnet_modified", "pretrained") not in without
    assert without.count(("alexnet_modified", "single_relu")) == 100


@pytest.mark.parametrize("path", sorted((ROOT / "resources/studies").glob("*.yaml")), ids=lambda path: path.stem)
def test_bundled_studies_are_valid(path, workdir):
    assert load_study([path]).study == path.stem


def test_the_ladder_is_not_retrained_for_another_readout(lab):
    def rung(**readout):
        plan = plan_study(models=[{"name": "ladder", "stages": 1}], readout=readout)
        return plan.parts

    assert rung(penalty=0.03) == rung(penalty=0.05) == rung(kind="ridge") != rung(family="gaussian")
