"""`striate init`."""

import json
import os
import re
from pathlib import Path
from typing import Any

from striate.cli.recognise import Given, Settings, image_settings, movie_settings
from striate.errors import StriateError, plural
from striate.movies.loading import load_movie_recording
from striate.recordings.own import load_own
from striate.recordings.split import often_repeated
from striate.recordings.trials import FEWEST_REPEATED
from striate.study.load import load_study
from striate.study.movie import MovieStudy

_IMAGES = """\
# A striate study. Paths are relative to this file.
study: {name}

dataset:
{files}
  # crop: 80                      # pixels kept around the receptive fields; or [height, width]
  # centre: [70, 70]              # the crop's row and column, if they are not the image's centre
  # degrees: 2.0                  # the whole image's width, in degrees of visual angle
  # stimulus_info: images.csv     # columns: image, and any of family, type, split
  # neuron_info: neurons.csv      # columns: neuron, and any of session, subject, area
  # split: {{folds: 5}}             # test every image once, by cross-validation
  # split: {{test: repeated}}       # or test on the images that were shown most often
  # neurons: {{min_reliability: 0.3}}   # only those whose repeats agree

# groups: [area]                  # compare the neurons by any of their labels

models:                           # `striate layers MODEL` lists a model's layers
  - pixels
  - gabor
  - {{name: vgg16, layers: [pool1, conv2_2, pool2, conv3_1, pool3], controls: [random]}}
  # - {{name: resnet50.a1_in1k, layers: [layer2.3, layer3.0], adapt: true}}
  # - {{name: hf/facebook/dinov2-small, sizes: [112, 224]}}
  # - {{name: mine, factory: "my_model.py:build", weights: mine.pt, normalise: imagenet}}

seeds: 1                          # of each untrained control
# readout: lasso                  # or field or ridge; by default, as suits the number of images
"""
_MOVIE = """\
# A striate study. Paths are relative to this file.
study: {name}
kind: movie

dataset:
{files}
  # bin_rate: 50                  # bins a second, if they are not the frames
  # resize: 32                    # the longer side, in pixels, to which frames are reduced
  # repeats: {{movie: clip.npy, counts: clip_counts.npy}}   # a clip shown 4 times or more
  # neuron_info: neurons.csv      # columns: neuron, and any of session, depth, layer

models: [linear, fourier_power, rbf_svm]
# window: {{size: 10, history: 10}}   # the pixels and the bins that models see
"""
_COMMENTS_AT = 33


def write_study_file(given: Given, output: Path) -> str:
    """Returns what to tell the user."""
    if output.exists():
        raise StriateError(f"{output} already exists. Choose another name with --output.")
    template, settings = (_MOVIE, movie_settings(given)) if given.is_movie else (_IMAGES, image_settings(given))
    output.parent.mkdir(parents=True, exist_ok=True)
    for key in settings:  # no example of what is already set
        template = re.sub(rf"  # {key}:.*\n", "", template)
    name = json.dumps(re.sub(r"[^A-Za-z0-9_-]+", "_", output.stem).strip("_-")[:80] or "study")
    output.write_text(template.format(name=name, files=_lines(settings, output.parent)), encoding="utf-8")

    unfinished = f"Wrote {output}, but it needs an edit before it will run:"
    missing = [f'Give "{key}": {each.check}.' for key, each in settings.items() if each.is_missing]
    checks = [
        f"Check {key}: {_as_yaml(each.value, output.parent)} ({each.check})."
        for key, each in settings.items()
        if each.check and not each.is_missing
    ]
    if missing:
        return "\n".join([unfinished, *missing, *checks])
    try:
        size = _try_study(output)
    except StriateError as error:
        return "\n".join([unfinished, str(error), *checks])
    return "\n".join(
        [f"Wrote {output} for {size}.", *checks, "Read it through, then use `striate check` and `striate run` on it."]
    )


def _try_study(path: Path) -> str:
    """Returns the recording's size, in words."""
    study = load_study([path])
    if isinstance(study, MovieStudy):
        _, bins, neurons = load_movie_recording(study.dataset).clips["main"].counts.shape
        return f"a movie of {bins:,} bins and {neurons:,} neurons"
    recording = load_own(study.dataset)
    repeats, images, neurons = recording.trials.shape
    if "split" not in recording.by_stimulus and often_repeated(recording.trials).sum() >= FEWEST_REPEATED:
        text = path.read_text(encoding="utf-8")
        path.write_text(text.replace("# split: {test: repeated}", "split: {test: repeated}  "), encoding="utf-8")
    return f"{images:,} images and {neurons:,} neurons, with up to {plural(repeats, 'trial')} of each"


def _lines(settings: Settings, folder: Path) -> str:
    lines = []
    for key, (value, check, is_missing) in settings.items():
        line = f"  {'# ' if is_missing else ''}{key}: {_as_yaml(value, folder)}"
        lines.append(f"{line:{_COMMENTS_AT}} # {check}" if check else line)
    return "\n".join(lines)


def _as_yaml(value: Any, folder: Path) -> str:
    """On one line, with paths relative to the folder."""
    if isinstance(value, Path):
        return json.dumps(os.path.relpath(value.parent.resolve() / value.name, folder.resolve()), ensure_ascii=False)
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key}: {_as_yaml(each, folder)}" for key, each in value.items()) + "}"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(_as_yaml(each, folder) for each in value) + "]"
    return str(value)
