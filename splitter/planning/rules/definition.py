"""A planning function as it was written, before its variables have values."""

from dataclasses import dataclass, field
from decimal import Decimal

from console.kit.refusal import Refusal, quote
from splitter.planning.rules import filters, notation, packaging
from splitter.planning.rules.notation import VARIABLE, Written
from splitter.planning.rules.shapes import CUBE, Level, Shape

# Each type's parameters, by their names in a file.
PARAMETERS = {
    "copy": ["from", "to", "key_figures"],
    "revalue": ["percent"],
    "delete": ["key_figures"],
    "repost": ["from", "to", "key_figures"],
    "distribute": ["over", "from", "keys", "reference", "reference_figure", "key_figures"],
    "formula": ["formula"],
}


@dataclass(frozen=True)
class Definition:
    type: str
    source: Written = field(default_factory=dict)
    target: Written = field(default_factory=dict)
    key_figures: list[str] = field(default_factory=list)
    percent: dict[str, str] = field(default_factory=dict)
    formula: dict[str, str] = field(default_factory=dict)
    over: str = ""
    keys: list[str] = field(default_factory=list)
    """Each is `value: weight`. Their order settles who gets an odd cent."""
    reference: Written = field(default_factory=dict)
    reference_figure: str = ""

    @property
    def changed(self) -> list[str]:
        return [self.over] if self.over else list(self.target)

    @property
    def split_keys(self) -> list[tuple[str, str]]:
        parts = (line.rpartition(":") for line in self.keys)
        return [(value.strip(), weight.strip()) for value, _, weight in parts]

    def variables(self) -> set[str]:
        receivers = {"": [value for value, _ in self.split_keys if value]}
        terms = (self.source, self.target, self.reference, receivers)
        weights = [weight for _, weight in self.split_keys]
        numbers = " ".join([*self.percent.values(), *self.formula.values(), *weights])
        return set(VARIABLE.findall(numbers)).union(*map(notation.variables_in, terms))

    def weights(self, variables: Written) -> list[Decimal]:
        weights = [notation.number(weight, variables) for _, weight in self.split_keys]
        if weights and (min(weights) < 0 or not any(weights)):
            raise Refusal("No key may be negative, and one must be above zero.")
        return weights

    def obstacles(self, level: Level) -> dict[str, str]:
        return packaging.obstacles(level, self.changed, self.reference, self._crossed(level))

    def check(self, level: Level) -> None:
        """Refuses what is wrong whatever the variables hold."""
        from splitter.planning.rules import formula

        level.require_characteristics([*self.source, *self.changed, *self.reference])
        figures = [*self.key_figures, *self.percent, *self.formula, self.reference_figure]
        level.require_figures(filter(None, figures))
        self._check_parameters()
        anything = dict.fromkeys(self.variables(), "1")
        self.weights(anything)
        for text in self.percent.values():
            notation.number(text, anything)
        for text in self.formula.values():
            formula.translate(text, dict.fromkeys(level.decimals, "0"), anything)

    def _check_parameters(self) -> None:
        match self.type:
            case "copy" | "repost" if not self.target or self.source.keys() != self.target.keys():
                raise Refusal("“from” and “to” must name the same characteristics, one or more.")
            case "revalue" if not self.percent:
                raise Refusal("Give “percent” for at least one key figure.")
            case "formula" if not self.formula:
                raise Refusal("Give “formula” for at least one key figure.")
            case "distribute" if self.over in ("", CUBE):
                raise Refusal("“over” must name the characteristic whose values receive shares.")
            case "distribute" if self.source.keys() - {self.over}:
                raise Refusal(f"“from” may name only {quote(self.over)}.")
            case "distribute" if bool(self.keys) == bool(self.reference or self.reference_figure):
                raise Refusal("Give either “keys”, or “reference” or “reference_figure”.")
        if not all(value for value, _ in self.split_keys):
            raise Refusal("Write each key as a value, a colon and a weight.")

    def _crossed(self, level: Level) -> list[Shape]:
        named = [each[CUBE] for each in (self.source, self.target) if CUBE in each]
        if CUBE in self.reference or any(notation.variables_in({CUBE: each}) for each in named):
            return level.cubes
        regions = [filters.region({CUBE: each}, {}) for each in named]
        return [cube for cube in level.cubes if any(map(cube.reaches, regions))]
