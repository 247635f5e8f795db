"""Which figures and architecture tables a study gets."""

from striate.errors import StriateError, suggestion
from striate.features.architectures import ARCHITECTURES
from striate.pipeline.catalogue import BUILT_IN
from striate.pipeline.runs import Roster
from striate.pipeline.survey import Survey
from striate.study.schema import Figure, Selection, Study


def choose_figures(study: Study, roster: Roster, data: Survey) -> dict[str, Figure]:
    """The study's own figures, then a general one of each kind for the models that those leave out."""
    runs = list(roster.runs.values())
    labels = list(dict.fromkeys(run.model for run in runs))
    for name, figure in study.figures.items():
        for selection in (*figure.models, *(figure.scatter or ())):
            if selection.model not in (*labels, *BUILT_IN):
                raise StriateError(
                    f'Figure "{name}" plots the unknown model "{selection.model}". '
                    + suggestion(selection.model, labels)
                )
            if figure.plot == "audit" and selection.model not in roster.networks:
                raise StriateError(
                    f'Figure "{name}" audits "{selection.model}", which is not a network with several layers.'
                )
            if figure.plot == "stages" and not any(
                r.model == selection.model and r.source.name == "ladder" for r in runs
            ):
                raise StriateError(f'Figure "{name}" plots the stages of "{selection.model}", which is not a ladder.')

    def applies(plot: str, label: str) -> bool:
        own = [run for run in runs if run.model == label]
        if plot in ("stages", "layers"):
            return (own[0].source.name == "ladder") == (plot == "stages")
        if plot == "subgroups":
            return data.has_subgroups
        if plot == "sizes":
            return len({run.source.size for run in own}) > 1
        if plot == "controls":
            variants = {run.source.variant for run in own}
            return len(variants) > 1 and bool(variants & {"random", "single_relu"})
        if plot == "sweeps":
            return any({"k", "c"} & set(layer.parameters) for run in own for layer in run.layers)
        return True

    figures = dict(study.figures)
    if all(figure.plot != "stimuli" for figure in figures.values()):
        figures.setdefault("stimuli", Figure(plot="stimuli"))
    for plot in ("layers", "best", "stages", "sizes", "controls", "sweeps", "subgroups", "neurons"):
        shown = {s.model for figure in study.figures.values() if figure.plot == plot for s in figure.models}
        models = [label for label in labels if applies(plot, label)]
        if set(models) - shown:
            figures.setdefault(plot, Figure(plot=plot, models=[Selection(model=label) for label in models]))
    for label in roster.networks:
        figures.setdefault(f"audit_{label}", Figure(plot="audit", models=[Selection(model=label)]))
    return figures


def choose_architectures(study: Study) -> dict[str, list[str]]:
    for networks in study.architectures.values():
        for network in networks:
            if network not in ARCHITECTURES:
                raise StriateError(f'architectures: unknown network "{network}". {suggestion(network, ARCHITECTURES)}')
    return study.architectures
