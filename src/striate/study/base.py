"""What every section of a study file has in common."""

from collections.abc import Collection
from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationInfo, model_validator

from striate.errors import suggestion

T = TypeVar("T")


def beside_study_file(path: Path, info: ValidationInfo) -> Path:
    path = (info.context or {}).get("folder", Path.cwd()) / path.expanduser()
    # A link keeps its own name: its target, in a model cache or a DataLad dataset, may have no extension.
    return path.parent.resolve() / path.name if path.is_symlink() else path.resolve()


def safe_name(name: str) -> str:
    if not (name[:1].isalnum() and name.isascii() and all(c.isalnum() or c in "_.-" for c in name)):
        raise ValueError(
            f'"{name}" becomes a folder name, so it must start with a letter or digit and hold only '
            "letters, digits, _ . and -"
        )
    return name


def one_of(names: Collection[str]) -> AfterValidator:
    def check(name: str) -> str:
        if name not in names:
            raise ValueError(f'"{name}" is not a choice. {suggestion(name, names)}')
        return name

    return AfterValidator(check)


def _as_list(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


StudyPath = Annotated[Path, AfterValidator(beside_study_file)]
Name = Annotated[str, Field(max_length=80), AfterValidator(safe_name)]
Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]
# A single value may stand for a list of one.
AnyNumber = Annotated[list[T], BeforeValidator(_as_list)]
OneOrMore = Annotated[AnyNumber[T], Field(min_length=1)]


class Section(BaseModel):
    """Refuses unknown keys, and accepts a bare value for the field named by `shorthand`."""

    model_config = ConfigDict(frozen=True, coerce_numbers_to_str=True)

    @classmethod
    def shorthand(cls) -> str | None:
        return None

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, value: Any) -> Any:
        if isinstance(value, str | Path) and (field := cls.shorthand()):
            return {field: value}
        for key in value if isinstance(value, dict) else ():
            if key not in cls.model_fields:
                raise ValueError(f'unknown key "{key}". {suggestion(str(key), cls.model_fields)}')
        return value

    def refuse(self, fields: set[str], reason: str) -> None:
        """A setting that would be ignored is an error."""
        for name in sorted(fields):
            if getattr(self, name) != type(self).model_fields[name].get_default(call_default_factory=True):
                raise ValueError(f'"{name}" {reason}')
