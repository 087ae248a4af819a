"""Which generator and head a model uses, and with what settings."""

from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, field, fields, replace
from typing import Any, Self

from igre.errors import SettingsError
from igre.generators.abp import AbpGenerator
from igre.generators.abp_settings import PRESETS, STRUCTURE, AbpSettings
from igre.generators.factor import FactorGenerator, FactorSettings
from igre.generators.protocol import Generator, Separable
from igre.heads.replay import REPLAY_HEADS, WITHOUT_NOISE, ReplaySettings, check_trainable
from igre.learning.parsing import build, check_keys
from igre.system.extras import require

_CUSTOM = "custom:"


@dataclass(frozen=True)
class Kind:
    """What igre knows of a generator before there is one. The defaults suit a user's own."""

    settings: tuple[type, ...] = ()
    make: Callable[[Any, str], Generator] | None = None
    """Called with the settings and the device."""
    heads: tuple[str, ...] = REPLAY_HEADS
    """The default comes first."""
    presets: Mapping[str, dict[str, Any]] = field(default_factory=dict)
    fixed: tuple[str, ...] = ()
    """The settings that cannot change once a model has been taught."""
    extra: str | None = None
    """The extra that its training needs."""


GENERATORS = {
    "factor": Kind(
        (FactorSettings,), lambda settings, _: FactorGenerator(settings), ("bayes", *REPLAY_HEADS)
    ),
    "abp": Kind((AbpSettings,), AbpGenerator, presets=PRESETS, fixed=STRUCTURE, extra="torch"),
}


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
        if name not in GENERATORS and not isinstance(generator, Generator):
            raise SettingsError(
                f"Unknown generator {generator!r}. Use factor, abp or an igre.Generator."
            )
        head = head or _kind(name).heads[0]
        if head not in _kind(name).heads:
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
        for key in _kind(name).fixed:
            if recipe.settings.get(key) != self.settings.get(key):
                raise SettingsError(
                    f"The model was created with {key}={self.settings[key]}, which cannot change. "
                    "Leave that setting out, or start a new model."
                )
        return recipe

    def check_trainable(self) -> None:
        """Refuse, before any long work, a lesson that needs an extra which is missing."""
        if extra := _kind(self.generator).extra:
            require(extra, f"Training the {self.generator} generator")
        check_trainable(self.head)

    @property
    def is_custom(self) -> bool:
        """Whether the generator is a user's own, which igre cannot make."""
        return self.generator not in GENERATORS

    @property
    def is_separable(self) -> bool:
        """Whether the generator is one of igre's own, and keeps its classes apart."""
        return not self.is_custom and isinstance(self.new_generator("cpu"), Separable)

    def new_generator(self, device: str) -> Generator:
        """An untaught generator of igre's own."""
        kind = _kind(self.generator)
        if kind.make is None:
            raise SettingsError(
                f"The model uses the generator {self.generator}, which is not part of igre. "
                "Open it in Python, with Classifier.load(path, generator=...)."
            )
        return kind.make(build(kind.settings[0], self.settings), device)

    def _with(self, settings: Mapping[str, Any]) -> Self:
        given, presets = dict(settings), _kind(self.generator).presets
        if (preset := given.pop("preset", None)) is not None:
            if preset not in presets:
                raise SettingsError(
                    f"Presets are for the abp generator, and are: {', '.join(PRESETS)}."
                )
            given = presets[preset] | given
        check_keys(given, setting_names(self.generator, self.head))
        complete: dict[str, Any] = {}
        for owner in _owners(self.generator, self.head):
            cautious = WITHOUT_NOISE if complete.get("noise") is False else {}
            complete |= asdict(build(owner, cautious | self.settings | given))
        return type(self)(self.generator, self.head, complete, self.seed)


def setting_names(generator: str, head: str | None) -> set[str]:
    """The settings that a generator and a head have."""
    kind = _kind(generator)
    names = {
        one.name for owner in _owners(generator, head or kind.heads[0]) for one in fields(owner)
    }
    return names | {"preset"} if kind.presets else names


def _kind(generator: str) -> Kind:
    return GENERATORS.get(generator, Kind())


def _owners(generator: str, head: str) -> list[Any]:
    return [*_kind(generator).settings, *[ReplaySettings] * (head in REPLAY_HEADS), LessonSettings]


def _name(generator: str | Generator) -> str:
    return generator if isinstance(generator, str) else _CUSTOM + type(generator).__qualname__
