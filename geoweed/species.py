"""The species list in `catalogs/species.csv`, which a wheel carries beside this module."""

import csv
import re
from functools import cache
from pathlib import Path
from typing import NamedTuple


class Species(NamedTuple):
    eppo: str
    scientific_name: str
    common_name: str
    colour: str


def find_species(name: str) -> Species | None:
    """By EPPO code, scientific name or common name, with or without a leading `weed`."""
    return _by_name().get(_letters(name).removeprefix("weed"))


def _letters(name: str) -> str:
    return re.sub("[^a-z]", "", name.lower())


@cache
def _by_name() -> dict[str, Species]:
    packaged = Path(__file__).with_name("species.csv")
    path = packaged if packaged.exists() else Path(__file__).parents[1] / "catalogs" / "species.csv"
    rows = csv.DictReader(path.read_text(encoding="utf-8").splitlines())
    return {_letters(name): species for row in rows for species in [Species(**row)] for name in species[:3]}
