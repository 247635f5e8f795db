"""What networks share, whoever built them: weights, and the input that they expect."""

from typing import Any

from striate.errors import StriateError
from striate.features.source import IMAGENET, Source
from striate.models.kind import ModelKind
from striate.study.models import Model, Normalisation


class Network(ModelKind):
    settings = (*ModelKind.settings, "layers", "weights", "normalise", "input_size", "adapt")
    has_weights = follows_stimuli = True

    def about(self, model: Model) -> dict[str, Any]:
        """What its library says of it: `name`, `library`, `input_size`, `patch`, `normalise` and more."""
        return {"name": model.name}

    def check(self, model: Model) -> None:
        super().check(model)
        if model.input_size:
            model.refuse({"sizes"}, 'cannot be set beside "input_size"')

    def _own_size(self, model: Model) -> int | None:
        return model.input_size or self.about(model).get("input_size")

    def sizes(self, model: Model) -> list[int] | None:
        """A transformer takes other sizes than its own if its position embeddings can be resampled."""
        if not (own := self._own_size(model)):
            return model.sizes
        patch = self.about(model).get("patch")
        for size in model.sizes or [own]:
            if size != own and not patch:
                raise StriateError(f'{model.called} takes only {own} px inputs. Remove its "sizes".')
            if patch and size % patch:
                nearest = " or ".join(
                    str(each) for each in (size // patch * patch, (size // patch + 1) * patch) if each
                )
                raise StriateError(
                    f"{model.called} sees patches of {patch} px, which do not tile {size}. Try {nearest}."
                )
        return model.sizes or [own]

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
            config=about.get("config"),
            colour=bool(model.colour),
            square=bool(self._own_size(model)),
            normalise=scale and [[value * white for value in part] for part in scale],
            **settings,
        )
