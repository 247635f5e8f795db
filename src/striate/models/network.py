"""What networks share, whoever built them: weights, and the input that they expect."""

from typing import Any

from striate.errors import StriateError
from striate.features.source import IMAGENET, Source
from striate.models.kind import ModelKind
from striate.study.models import Model, Normalisation


class Network(ModelKind):
    settings = (*ModelKind.settings, "layers", "weights", "normalise", "input_size")
    has_weights = True

    def about(self, model: Model) -> dict[str, Any]:
        """What its library says of it: `name`, `library`, `input_size`, `normalise` and `download`."""
        return {"name": model.name}

    def check(self, model: Model) -> None:
        super().check(model)
        if model.input_size:
            model.refuse({"sizes"}, 'cannot be set beside "input_size"')

    def _only_size(self, model: Model) -> int | None:
        return model.input_size or self.about(model).get("input_size")

    def sizes(self, model: Model) -> list[int]:
        only = self._only_size(model)
        if only and model.sizes not in (None, [only]):
            raise StriateError(f'{model.called} takes only {only} px inputs. Remove its "sizes".')
        return [only] if only else super().sizes(model)

    def source(self, model: Model, white: float | None, **settings: Any) -> Source:
        about = self.about(model)
        if isinstance(model.normalise, Normalisation):
            scale: Any = model.normalise.mean, model.normalise.std
        else:
            scale = {None: about.get("normalise"), "zscore": None, "imagenet": IMAGENET}[model.normalise]
        if scale and not white:
            raise StriateError(
                f"{model.called} expects images that run from black to white, and the type of yours does not say "
                'what white is. Set the dataset\'s "white" (1, 255 or 4095, say), or give the model '
                '"normalise: zscore".'
            )
        return Source(
            name=about["name"],
            library=about.get("library"),
            factory=model.factory,
            colour=model.colour,
            square=bool(self._only_size(model)),
            normalise=scale and [[value * white for value in part] for part in scale],
            **settings,
        )
