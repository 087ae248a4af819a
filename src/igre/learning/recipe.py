"""Which generator and head a model uses, and with what settings."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields, replace
from typing import Any, Self

from igre.errors import SettingsError
from igre.generators.abp import AbpGenerator
from igre.generators.abp_settings import PRESETS, STRUCTURE, AbpSettings
from igre.generators.factor import FactorGenerator, FactorSettings
from igre.generators.protocol import Generator
from igre.heads.replay import REPLAY_HEADS, WITHOUT_NOISE, ReplaySettings
from igre.learning.parsing import build, check_keys

CUSTOM = "custom:"
_GENERATOR_SETTINGS = {"factor": FactorSettings, "abp": AbpSettings}


@dataclass(frozen=True)
class LessonSettings:
    """Settings that every generator and head share."""

    calibrate: bool = True
    """Hold out images to calibrate confidence and "unknown". Labels do not depend on it."""


@dataclass(frozen=True)
class Recipe:
    """`settings` is complete, so a later release's defaults cannot change a saved model."""

    generator: str
    head: str
    settings: dict[str, Any]
    seed: int

    def __post_init__(self) -> None:
        if self.seed < 0:
            raise SettingsError(f"The seed must be a whole number from 0 up, not {self.seed}.")

    @classmethod
    def of(
        cls,
        generator: str | Generator = "factor",
        head: str | None = None,
        settings: Mapping[str, Any] | None = None,
        seed: int = 0,
    ) -> Self:
        """Check a user's choices, and fill in the defaults."""
        name = _name(generator)
        if name not in _GENERATOR_SETTINGS and not isinstance(generator, Generator):
            raise SettingsError(
                f"Unknown generator {generator!r}. Use factor, abp or an igre.Generator."
            )
        head = head or _usual_head(name)
        if head not in REPLAY_HEADS and (head, name) != ("bayes", "factor"):
            raise SettingsError(
                f"The generator {name} has no head {head!r}. Use {', '.join(REPLAY_HEADS)} or, "
                "with the factor generator, bayes."
            )
        return cls(name, head, {}, int(seed))._with(settings or {})

    def changed(
        self,
        generator: str | Generator | None,
        head: str | None,
        settings: Mapping[str, Any],
        seed: int | None,
    ) -> Self:
        """The recipe for further lessons. None keeps what it has."""
        name = self.generator if generator is None else _name(generator)
        for part, had, asked in (("generator", self.generator, name), ("head", self.head, head)):
            if asked not in (None, had):
                raise SettingsError(
                    f"The model was created with the {part} {had}, which cannot change to {asked}. "
                    f"Leave --{part} out, or start a new model."
                )
        recipe = replace(self._with(settings), seed=self.seed if seed is None else seed)
        for key in STRUCTURE:
            if recipe.settings.get(key) != self.settings.get(key):
                raise SettingsError(
                    f"The model was created with {key}={self.settings[key]}, which cannot change. "
                    "Leave that setting out, or start a new model."
                )
        return recipe

    def new_generator(self, device: str) -> Generator:
        """An untaught `factor` or `abp` generator."""
        if self.generator == "factor":
            return FactorGenerator(build(FactorSettings, self.settings))
        return AbpGenerator(build(AbpSettings, self.settings), device)

    def _with(self, settings: Mapping[str, Any]) -> Self:
        given = dict(settings)
        if (preset := given.pop("preset", None)) is not None:
            if self.generator != "abp" or preset not in PRESETS:
                raise SettingsError(
                    f"Presets are for the abp generator, and are: {', '.join(PRESETS)}."
                )
            given = PRESETS[preset] | given
        check_keys(given, setting_names(self.generator, self.head))
        if self.generator == "abp" and not self.settings and not build(AbpSettings, given).noise:
            given = WITHOUT_NOISE | given
        complete: dict[str, Any] = {}
        for kind in _kinds(self.generator, self.head):
            complete |= asdict(build(kind, self.settings | given))
        return type(self)(self.generator, self.head, complete, self.seed)


def setting_names(generator: str, head: str | None) -> set[str]:
    """The settings that a generator and a head have."""
    kinds = _kinds(generator, head or _usual_head(generator))
    names = {field.name for kind in kinds for field in fields(kind)}
    return names | {"preset"} if generator == "abp" else names


def _kinds(generator: str, head: str) -> list[Any]:
    own = [kind for name, kind in _GENERATOR_SETTINGS.items() if name == generator]
    return [*own, *[ReplaySettings] * (head != "bayes"), LessonSettings]


def _usual_head(generator: str) -> str:
    return "bayes" if generator == "factor" else "linear"


def _name(generator: str | Generator) -> str:
    return generator if isinstance(generator, str) else CUSTOM + type(generator).__qualname__
