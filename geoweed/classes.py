"""Classes, and the roles that say what a sprayer does about them."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from geoweed.errors import GeoweedError
from geoweed.jit import Array
from geoweed.species import find_species

ROLES = ("soil", "crop", "weed", "protect")
MAX_CLASSES = 40

_COLOURS = {
    "soil": ("#b49b7c", "#6e5f4e", "#d6c7ae"),
    "crop": ("#2e9e4f", "#7bc96f", "#16663a"),
    "weed": ("#e6194b", "#9b30d9", "#ff8c00", "#f032e6", "#ffd400", "#800000", "#ff9fb2", "#5b2c83"),
    "protect": ("#1f78d1", "#42d4f4", "#000075"),
}


@dataclass(frozen=True)
class ClassInfo:
    code: int
    """Its value in class layers, from 1. Zero is no data."""
    name: str
    role: str
    colour: str

    @property
    def rgb(self) -> tuple[int, ...]:
        return tuple(bytes.fromhex(self.colour[1:]))


def tidy(name: object) -> str:
    """One spelling for names that differ only in letter case or spaces."""
    return " ".join(unicodedata.normalize("NFKC", str(name)).lower().split())


def split_names(names: str | Sequence[str]) -> list[str]:
    """From a list, or from text with commas."""
    return [tidy(name) for name in (names.split(",") if isinstance(names, str) else names)]


def assign_roles(names: Sequence[str], roles: Mapping[str, str], keep_order: bool) -> tuple[ClassInfo, ...]:
    """Classes in the order of `ROLES`. Their codes follow `names` if `keep_order`, and that order otherwise."""
    if len(names) > MAX_CLASSES:
        raise GeoweedError(
            f"the labels have {len(names)} classes, over the limit of {MAX_CLASSES}: check --class-column"
        )
    given = {tidy(name): role for name, role in roles.items()}
    for name, role in given.items():
        if role not in ROLES:
            raise GeoweedError(f"{role!r} is not a role: use {', '.join(ROLES)}")
        if name not in names:
            raise GeoweedError(f"the class {name!r} has no labels. The labels name {', '.join(names)}")
    role_of = {name: given.get(name) or implied_role(name) for name in names}
    if unknown := [name for name, role in role_of.items() if role is None]:
        raise GeoweedError(
            f"no role for the class {', '.join(map(repr, unknown))}: say what each is with --soil, --crop, --weed "
            f"or --protect, as in --weed {unknown[0]!r}"
        )
    ordered = [
        name for role in ROLES for name in sorted(names, key=lambda name: (name != role, name)) if role_of[name] == role
    ]
    classes: list[ClassInfo] = []
    for name in ordered:
        code = (names if keep_order else ordered).index(name) + 1
        classes.append(new_class(code, name, str(role_of[name]), classes))
    return tuple(classes)


def new_class(code: int, name: str, role: str, others: Sequence[ClassInfo]) -> ClassInfo:
    """A class in its species' colour, or else in the next free colour of its role."""
    species = find_species(name) if role == "weed" else None
    choices = [species.colour] if species else []
    taken = {other.colour for other in others}
    free = [colour for colour in (*choices, *_COLOURS[role]) if colour not in taken]
    return ClassInfo(code, name, role, free[0] if free else _COLOURS[role][code % len(_COLOURS[role])])


def implied_role(name: str) -> str | None:
    return "weed" if name.startswith("weed") else name if re.fullmatch("soil|crop", name) else None


def with_role(classes: Sequence[ClassInfo], role: str) -> list[ClassInfo]:
    return [entry for entry in classes if entry.role == role]


def role_table(classes: Sequence[ClassInfo], role: str) -> Array:
    """(256,) bool: the codes that have this role."""
    return np.isin(np.arange(256), [entry.code for entry in with_role(classes, role)])


FALLOW_CLASSES = assign_roles(["soil", "weed"], {}, keep_order=True)
ROW_CLASSES = assign_roles(["soil", "crop", "weed"], {}, keep_order=True)
