"""Which figures and architecture tables a study gets."""

from collections.abc import Sequence

from striate.errors import StriateError, suggestion
from striate.features.architectures import ARCHITECTURES
from striate.models.runs import Run
from striate.registry import FIGURES, MODELS
from striate.study.schema import Figure, Selection, Study

# A figure of these traits cannot be drawn for a model that lacks them.
_REQUIRED = {"audited": "a network with several layers", "stages": "a ladder"}


def _traits(runs: Sequence[Run], is_audited: bool) -> set[str]:
    """Of one model. A figure's `when` in the registry is one of these, or "once" for one that shows no model."""
    variants = {run.source.variant for run in runs if not run.source.adapts}
    parameters = {name for run in runs for layer in run.layers for name in layer.parameters}
    traits = {
        "": True,
        "fixed features": "stages" not in parameters,
        "stages": "stages" in parameters,
        "parameters": {"k", "c"} & parameters,
        "several sizes": len({run.source.size for run in runs}) > 1,
        "controls": len(variants) > 1 and variants & {"random", "single_relu"},
        "audited": is_audited,  # each such model gets a figure to itself
    }
    return {name for name in traits if traits[name]}


def choose_figures(
    study: Study, runs: Sequence[Run], audited: Sequence[str], tables: Sequence[str]
) -> dict[str, Figure]:
    """The study's own figures, then a general one of each kind for the models that those leave out.

    The names of the study's `tables` count as traits of every model.
    """
    traits = {
        model: _traits([run for run in runs if run.model == model], model in audited) | set(tables)
        for model in dict.fromkeys(run.model for run in runs)
    }
    for name, figure in study.figures.items():
        when = FIGURES[figure.plot].when
        for model in figure.shown:
            if model not in (*traits, *MODELS):
                raise StriateError(f'Figure "{name}" plots the unknown model "{model}". {suggestion(model, traits)}')
            if when in _REQUIRED and when not in traits.get(model, ()):
                raise StriateError(
                    f'Figure "{name}" plots the {figure.plot} of "{model}", which is not {_REQUIRED[when]}.'
                )

    figures = dict(study.figures)
    for plot, (_, _, when) in FIGURES.items():
        own = [figure for figure in study.figures.values() if figure.plot == plot]
        plotted = {selection.model for figure in own for selection in figure.models}
        models = [Selection(model=model) for model in traits if when in traits[model]]
        if when == "audited":
            for each in models:
                figures.setdefault(f"{plot}_{each.model}", Figure(plot=plot, models=[each]))
        elif (when == "once" and not own) or any(each.model not in plotted for each in models):
            figures.setdefault(plot, Figure(plot=plot, models=models))
    return figures


def choose_architectures(study: Study) -> dict[str, list[str]]:
    for networks in study.architectures.values():
        for network in networks:
            if network not in ARCHITECTURES:
                raise StriateError(f'architectures: unknown network "{network}". {suggestion(network, ARCHITECTURES)}')
    return study.architectures
