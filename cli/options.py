"""Describes the fields of a settings class as command-line options, for the parser and for docs/settings.md."""

from types import NoneType, UnionType
from typing import Annotated, Any, Literal, NamedTuple, TypeAliasType, get_args, get_origin

from pydantic import BaseModel
from pydantic.fields import FieldInfo

from ..stream.settings import VARIABLE_PREFIX


class Option(NamedTuple):
    """One setting. Its field's `json_schema_extra` may set `metavar`, `positional`, or `env_only` for a secret."""

    name: str
    """The field's alias if it has one, otherwise its name."""
    field: FieldInfo
    declaring_class: type[BaseModel]
    """The most basic settings class that has the field. Its `title` is the option's section in `--help`."""

    @property
    def flag(self) -> str:
        return "--" + self.name.replace("_", "-")

    @property
    def variable(self) -> str:
        return VARIABLE_PREFIX + self.name.upper()

    @property
    def metavar(self) -> str | None:
        return self._get_hint("metavar")

    @property
    def is_positional(self) -> bool:
        return bool(self._get_hint("positional"))

    @property
    def has_flag(self) -> bool:
        return not self.is_positional and not self._get_hint("env_only")

    @property
    def value_type(self) -> Any:
        """The field's type without type aliases, `Annotated` and `| None`."""
        annotation: Any = self.field.annotation
        while True:
            if isinstance(annotation, TypeAliasType):
                annotation = annotation.__value__
            elif get_origin(annotation) in (Annotated, UnionType):
                annotation = next(argument for argument in get_args(annotation) if argument is not NoneType)
            else:
                return annotation

    @property
    def choices(self) -> tuple[str, ...]:
        return get_args(self.value_type) if get_origin(self.value_type) is Literal else ()

    def format_default(self) -> str:
        """Return the default value, or an empty string if it is False, None, a list or a secret."""
        default = self.field.default
        return str(default) if isinstance(default, str | int | float) and default is not False else ""

    def _get_hint(self, key: str) -> Any:
        hints = self.field.json_schema_extra
        return hints.get(key) if isinstance(hints, dict) else None


def list_options(settings_class: type[BaseModel]) -> list[Option]:
    """Return an option for each field of `settings_class`, grouped by declaring class, most derived first."""
    classes = [base for base in settings_class.mro() if issubclass(base, BaseModel) and base is not BaseModel]
    declaring_classes = {name: base for base in classes for name in base.model_fields}  # the last assignment wins
    options = [
        Option(field.alias or name, field, declaring_classes[name])
        for name, field in settings_class.model_fields.items()
    ]
    return sorted(options, key=lambda option: classes.index(option.declaring_class))
