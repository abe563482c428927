"""What is sprayed, on which weeds, and how much."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from geoweed.classes import split_names
from geoweed.errors import GeoweedError
from geoweed.settings import Percentage, check_choice, check_range, make_plain, share


class Unit(NamedTuple):
    name: str
    amount: str
    """What totals are in: L or kg."""
    per_hectare: float
    """That amount on a hectare, at a rate of 1."""


GALLON_L = 3.785411784
UNITS = (Unit("L/ha", "L", 1.0), Unit("kg/ha", "kg", 1.0), Unit("gal/ac", "L", GALLON_L / 0.40468564224))
MOST_PER_HECTARE = 2000
_DOSE_LIKE_L_HA = 10
MEASURES = ("cover", "density")


def find_unit(text: str) -> Unit:
    plain = re.sub(r"\s|^us", "", str(text).lower()).replace("acre", "ac").replace("gpa", "gal/ac")
    for unit in UNITS:
        if unit.name.lower() == plain:
            return unit
    raise GeoweedError(f"{text!r} is not a known unit: use {', '.join(unit.name for unit in UNITS)}")


@dataclass(frozen=True)
class Product:
    """A tank mix. Rates and the dose are in `unit`."""

    rate: float | None = None
    """The rate wherever it is applied. With `steps` it is left out."""
    name: str = "Herbicide"
    unit: str = "L/ha"
    dose: float | None = None
    """The product in that mix, at the highest rate."""
    species: Sequence[str] = ()
    """The weed classes that it is for. With none, it is for all that no other product names."""
    by: str | None = None
    """`cover` (a share from 0 to 1) or `density` (plants/m²): what `threshold` and `steps` refer to."""
    threshold: float | None = None
    """Weeds are left where there is less than this."""
    steps: Sequence[tuple[float, float]] = ()
    """Pairs of (from this much weed, this rate), or text such as `1%:100,5%:200`. Below the first, none is applied."""
    price: float | None = None
    """The cost of a hectare at the highest rate."""
    low_volume: bool = False
    """Confirms a rate under 10 L/ha."""

    def __post_init__(self) -> None:
        make_plain(self)
        unit, most = find_unit(self.unit), MOST_PER_HECTARE / find_unit(self.unit).per_hectare
        steps = parse_steps(self.steps) if isinstance(self.steps, str) else self.steps
        object.__setattr__(self, "unit", unit.name)
        object.__setattr__(self, "species", tuple(split_names(self.species)) if self.species else ())
        object.__setattr__(self, "steps", tuple(sorted(map(tuple, steps))))
        if (self.rate is None) == (not self.steps) or (self.steps and self.threshold is not None):
            raise GeoweedError("give either a rate, as in --rate 200, or --steps, which has its own thresholds")
        if (self.by is None) != (not self.steps and self.threshold is None):
            raise GeoweedError("--by cover or --by density goes together with --threshold or --steps")
        if self.by is not None:
            check_choice("by", self.by, MEASURES)
        for amount, rate in self.levels:
            check_range("rate", rate, 0, round(most), unit.name)
            check_range(
                *(
                    ("a cover threshold", amount, 0, 1, "(5% is 0.05)")
                    if self.by == "cover"
                    else ("threshold", amount, 0, 1e4)
                )
            )
        if self.top_rate == 0 and not self.species:
            raise GeoweedError("a rate of 0 would spray nothing: give the rate of tank mix, as in --rate 200")
        if self.dose is not None:
            check_range("dose, the product in the mix,", self.dose, 1e-4, self.top_rate, unit.name)
        elif self.looks_like_dose(self.top_rate):
            raise GeoweedError(
                f"{self.top_rate:g} {unit.name} looks like a dose of product, but the rate is that of the tank "
                "mix. Give "
                f"both, as in --rate {round(200 / unit.per_hectare)} --dose {self.top_rate:g}, or confirm it with "
                "--low-volume"
            )
        if self.price is not None:
            check_range("price", self.price, 0, 1e9)

    def check_for_slips(self) -> None:
        """What is surely mistyped. A stored prescription is not held to this."""
        amounts, rates = zip(*self.levels, strict=True)
        if self.by == "cover" and 1 in amounts:
            raise GeoweedError("a cover of 1 is all of the ground, which no field reaches: write 1% or 0.01")
        if self.by == "density" and any(isinstance(amount, Percentage) for amount in amounts):
            raise GeoweedError("a density is in plants/m², not %: leave out the %, or use --by cover")
        if len(set(amounts)) < len(amounts):
            raise GeoweedError("two steps begin at the same amount of weed")
        if self.dose is None and (low := list(filter(self.looks_like_dose, rates))):
            raise GeoweedError(
                f"the step of {low[0]:g} {self.unit} looks like a dose of product, but rates are of the tank mix: "
                "correct it, or confirm it with --low-volume"
            )

    def named(self, weeds: Sequence[str]) -> list[str]:
        """Those that `species` names. Typed as text, a name with a comma comes in parts."""
        return [name for name in weeds if name in self.species or set(split_names(name)) <= set(self.species)]

    def looks_like_dose(self, rate: float) -> bool:
        return self.units.amount == "L" and 0 < rate * self.units.per_hectare < _DOSE_LIKE_L_HA and not self.low_volume

    @property
    def levels(self) -> Sequence[tuple[float, float]]:
        return self.steps or ((self.threshold or 0.0, self.rate or 0.0),)

    @property
    def top_rate(self) -> float:
        return max(rate for _, rate in self.levels)

    @property
    def units(self) -> Unit:
        return find_unit(self.unit)


def parse_steps(text: str) -> list[tuple[float, float]]:
    """From text such as `1%:100,5%:200`."""
    try:
        return [(share(amount), float(rate)) for amount, rate in (step.split(":") for step in text.split(","))]
    except ValueError:
        raise GeoweedError(f"steps are pairs of AMOUNT:RATE, as in 1%:100,5%:200, not {text!r}") from None


def species_of_products(products: Sequence[Product], weeds: Sequence[str]) -> list[list[str]]:
    """Which weed classes each product is for. None may be forgotten."""
    for product in products:
        known = {part for name in product.named(weeds) for part in (name, *split_names(name))}
        if unknown := sorted(set(product.species) - known):
            raise GeoweedError(f"the result has no weed species {unknown[0]!r}. It has {', '.join(weeds)}")
    rest = _unnamed_species(products, weeds)
    if rest and all(product.species for product in products):
        raise GeoweedError(
            f"no product is for {', '.join(rest)}: add --rate for all other weeds, or a product with rate=0 to "
            "leave them"
        )
    return targets_of(products, weeds)


def targets_of(products: Sequence[Product], weeds: Sequence[str]) -> list[list[str]]:
    """Those of some weed classes that each product is for."""
    rest = _unnamed_species(products, weeds)
    return [product.named(weeds) if product.species else rest for product in products]


def _unnamed_species(products: Sequence[Product], weeds: Sequence[str]) -> list[str]:
    return [name for name in weeds if not any(product.named([name]) for product in products)]
