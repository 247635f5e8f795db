"""`striate init`."""

import json
import os
import re
from pathlib import Path
from typing import cast

from striate.errors import StriateError
from striate.recordings.own import load_own
from striate.recordings.split import often_repeated
from striate.recordings.trials import FEWEST_REPEATED
from striate.study.load import load_study
from striate.study.schema import Study

_TEMPLATE = """\
# A striate study. Paths are relative to this file.
study: {name}

dataset:
  stimuli: {stimuli}
{responses}
  # crop: 80                      # pixels kept around the receptive fields; or [height, width]
  # centre: [70, 70]              # the crop's row and column, if they are not the image's centre
  # degrees: 2.0                  # the whole image's width, in degrees of visual angle
  # stimulus_info: images.csv     # columns: image, and any of family, type, split
  # neuron_info: neurons.csv      # columns: neuron, and any of session, subject
  # split: {{test: repeated}}       # test on the images that were shown most often

models:                           # `striate layers MODEL` lists a model's layers
  - pixels
  - gabor
  - {{name: vgg16, layers: [pool1, conv2_2, pool2, conv3_1, pool3], controls: [random]}}
  # - {{name: resnet18.a1_in1k, sizes: [40, 80]}}
  # - {{name: mine, factory: "my_model.py:build", weights: mine.pt, normalise: imagenet}}

seeds: 1                          # of each untrained control
readout: {{penalty: auto}}          # chosen for each neuron on validation images; or a number
"""
_WINDOW = "  window: [0.04, 0.10]            # seconds after each onset in which to count: set this to your own"


def write_study_file(stimuli: Path, responses: Path, output: Path) -> str:
    """Returns what to tell the user."""
    if output.exists():
        raise StriateError(f"{output} already exists. Choose another name with --output.")
    output.parent.mkdir(parents=True, exist_ok=True)

    def relative(path: Path) -> str:
        return json.dumps(
            os.path.relpath(path.parent.resolve() / path.name, output.parent.resolve()), ensure_ascii=False
        )

    is_nwb = responses.suffix.lower() == ".nwb"
    text = _TEMPLATE.format(
        name=json.dumps(re.sub(r"[^A-Za-z0-9_-]+", "_", output.stem).strip("_-")[:80] or "study"),
        stimuli=relative(stimuli),
        responses=f"  spikes: {relative(responses)}\n{_WINDOW}" if is_nwb else f"  responses: {relative(responses)}",
    )
    output.write_text(text, encoding="utf-8")
    try:
        recording = load_own(cast(Study, load_study([output])).dataset)
    except StriateError as error:
        return f"Wrote {output}, but it needs an edit before it will run:\n{error}"
    repeats, images, neurons = recording.trials.shape
    if often_repeated(recording.trials).sum() >= FEWEST_REPEATED:
        output.write_text(text.replace("# split: {test: repeated}", "split: {test: repeated}  "), encoding="utf-8")
    return (
        f"Wrote {output} for {images:,} images and {neurons:,} neurons, with up to {repeats} trials of each.\n"
        "Read it through, then use `striate check` and `striate run` on it."
    )
