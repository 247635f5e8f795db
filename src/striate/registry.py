"""Every kind of model, readout, score and figure. To add one, write its file and give it a line here.

A line says where its code is, so that a job imports only what it uses, and is redone only when that changes.
"""

from pkgutil import resolve_name
from typing import Any, NamedTuple


class Registered(NamedTuple):
    place: str  # module:name
    title: str = ""  # in figures and reports
    when: str = ""  # the condition on which it applies; by default, always

    @property
    def module(self) -> str:
        return self.place.partition(":")[0]

    def load(self) -> Any:
        return resolve_name(self.place)


# Each is a `ModelKind`.
MODELS = {
    "pixels": Registered("striate.models.pixels:Pixels", "Pixels"),
    "gabor": Registered("striate.models.pyramid:GaborPyramid", "Gabor"),
    "ladder": Registered("striate.models.ladder:Ladder", "Depth ladder"),
    "vgg16": Registered("striate.models.paper:PaperNetwork", "VGG-16"),
    "vgg19": Registered("striate.models.paper:PaperNetwork", "VGG-19"),
    "vgg19_stride3": Registered("striate.models.paper:PaperNetwork", "VGG-19, stride 3"),
    "vgg19_stride2x2": Registered("striate.models.paper:PaperNetwork", "VGG-19, two strides of 2"),
    "alexnet": Registered("striate.models.paper:PaperNetwork", "AlexNet"),
    "alexnet_modified": Registered("striate.models.paper:PaperNetwork", "Modified AlexNet"),
}
# The kinds of model that users name themselves.
OWN_FEATURES = Registered("striate.models.own_features:OwnFeatures")
OWN_NETWORK = Registered("striate.models.modules:OwnNetwork")
LIBRARY_NETWORK = Registered("striate.models.modules:LibraryNetwork")
HEAD = Registered("striate.models.adapted:Adapted")  # which `adapt: true` adds to a network

# Each is a `ReadoutKind`.
READOUTS = {
    "field": Registered("striate.readouts.field_kind:Field"),
    "blend": Registered("striate.readouts.blend_kind:Blend"),
    "lasso": Registered("striate.readouts.lasso_kind:Lasso"),
    "ridge": Registered("striate.readouts.ridge_kind:Ridge"),
    "factorised": Registered("striate.readouts.factorised_kind:Factorised"),
}

# Each is a function from a `Prediction` to a numerator and a denominator.
# "reliable" is for scores that are corrected for noise, and so are withheld where it cannot be measured.
SCORES = {
    "r": Registered("striate.scoring.definitions:r", "r"),
    "feve": Registered("striate.scoring.definitions:feve", "FEVE", when="reliable"),
    "ccnorm": Registered("striate.scoring.definitions:ccnorm", "CCnorm", when="reliable"),
    "fev_cadena": Registered("striate.scoring.definitions:fev_cadena", "Mean FEV", when="reliable"),
    "r2_er": Registered("striate.scoring.definitions:r2_er", "r² ER", when="reliable"),
    "r_sensorium": Registered("striate.scoring.definitions:r_sensorium", "Single-trial r"),
}

# Each is a function from `Materials` to a `Drawing`. `when` is a trait of a model: see pipeline/figures.py.
FIGURES = {
    "stimuli": Registered("striate.report.examples:plot_stimuli", when="once"),
    "layers": Registered("striate.report.curves:plot_layers", when="fixed features"),
    "best": Registered("striate.report.bars:plot_best"),
    "stages": Registered("striate.report.audit:plot_ladder", when="stages"),
    "sizes": Registered("striate.report.curves:plot_sizes", when="several sizes"),
    "controls": Registered("striate.report.curves:plot_controls", when="controls"),
    "sweeps": Registered("striate.report.sweeps:plot_sweeps", when="parameters"),
    "subgroups": Registered("striate.report.groups:plot_subgroups", when="subgroups"),
    "groups": Registered("striate.report.groups:plot_groups", when="groups"),
    "partition": Registered("striate.report.partition:plot_partition", when="partition"),
    "neurons": Registered("striate.report.neurons:plot_neurons"),
    "audit": Registered("striate.report.audit:plot_audit", when="audited"),
}

# Each is a function from `MovieMaterials` to a `Drawing`. `when` is a trait of the study: see pipeline/movie_plan.py.
MOVIE_FIGURES = {
    "figure1": Registered("striate.report.movie_cells:plot_receptive_fields"),
    "figure2": Registered("striate.report.movie_population:plot_state", when="many repeats"),
    "figure3": Registered("striate.report.movie_population:plot_by_depth"),
    "figure4": Registered("striate.report.movie_population:plot_comparisons", when="comparisons"),
    "figure5": Registered("striate.report.movie_cells:plot_one_cell"),
}
