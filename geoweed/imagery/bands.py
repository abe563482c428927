"""Which band is which."""

import bisect
import re
from collections.abc import Sequence

from geoweed.errors import GeoweedError

SPECTRAL = ("coastal", "blue", "green", "yellow", "red", "rededge", "nir")
_EDGES_NM = (448, 510, 580, 620, 690, 760)
ALPHA, SKIP = "alpha", "skip"

_ALIASES = {
    "b": "blue", "g": "green", "gre": "green", "r": "red", "re": "rededge", "reg": "rededge",
    "nearinfrared": "nir", "nearir": "nir", "infrared": "nir", "coastalblue": "coastal",
    "a": ALPHA, "mask": ALPHA, "transparency": ALPHA,
    "lwir": SKIP, "thermal": SKIP, "thermalir": SKIP, "pan": SKIP, "panchro": SKIP, "panchromatic": SKIP,
} | {name: name for name in (*SPECTRAL, ALPHA, SKIP)}  # fmt: skip


def known_name(text: str | None) -> str | None:
    """The band that text such as `Red edge`, `NIR (842 nm)`, `Band 3: Red` or `668 nm` names, if any."""
    if wavelength := re.fullmatch(r"\s*([4-9]\d\d)(\.\d*)?\s*(nm)?\s*", (text or "").lower()):
        return SPECTRAL[bisect.bisect(_EDGES_NM, int(wavelength[1]))]
    if re.fullmatch(r"[a-z]\W?\d\d?", (text or "").lower()):
        return None  # b1 is a number, not blue.
    return _ALIASES.get(re.sub(r"band|\d+\s*(nm)?|[^a-z]", "", (text or "").lower()))


def split_file_name(file_name: str) -> tuple[str, str | None]:
    """A name such as `field_reflectance_red edge.tif` as its start, and the band that it ends with."""
    stem = file_name.rpartition(".")[0]
    for word in list(re.finditer(r"[a-z]+", stem, re.I))[-2:]:
        if band := known_name(re.sub(r"[\W\d_]", "", stem[word.start() :])):
            return re.sub(r"[\W_]+$", "", stem[: word.start()]) + re.sub(r".*[a-zA-Z]", "", stem), band
    return stem, None


def name_in_file_name(file_name: str) -> str | None:
    return split_file_name(file_name)[1]


def parse_names(given: str | Sequence[str]) -> tuple[str, ...]:
    words = given.split(",") if isinstance(given, str) else list(map(str, given))
    for word in words:
        if not known_name(word):
            raise GeoweedError(f"--bands: {word!r} is not a band. Use {', '.join(SPECTRAL)}, {ALPHA} or {SKIP}")
    return tuple(known_name(word) or SKIP for word in words)


def choose_names(
    descriptions: Sequence[str | None], tags: Sequence[str], given: Sequence[str] | None, file: str
) -> tuple[str, ...]:
    """A name for every band: those given, else the descriptions, else the colour tags of an RGB file.

    A fourth band with no name is taken for alpha, which `Mosaic` then checks against its values.
    """
    count = len(tags)
    described = [known_name(text) for text in descriptions]
    alpha = [(name or tag) == ALPHA for name, tag in zip(described, tags, strict=True)]
    if given:
        if len(given) == count - 1 and (alpha[-1] or count == 4):
            given = [*given, ALPHA]
        if len(given) != count:
            raise GeoweedError(f"--bands names {len(given)} bands, but {file} has {count}. Name each, or use `skip`")
        names = list(given)
    elif all(name for name in described[:-1]) and count > 1 and (described[-1] or alpha[-1] or count == 4):
        names = [name or ALPHA for name in described]
    elif sum(name in SPECTRAL for name in described) >= 3:
        names = [name or (ALPHA if is_alpha else SKIP) for name, is_alpha in zip(described, alpha, strict=True)]
    elif count in (3, 4) and not any(name in SPECTRAL for name in described):
        tagged = list(tags[:3]) if sorted(tags[:3]) == ["blue", "green", "red"] else ["red", "green", "blue"]
        names = tagged + [ALPHA] * (count - 3)
    elif count < 3:
        raise GeoweedError(f"{file} has too few bands ({count}): weeds are mapped from colour or multispectral images")
    else:
        raise ambiguous(file, f"has {count} bands and does not say which is which")
    spectral = [name for name in names if name in SPECTRAL]
    if len(set(spectral)) != len(spectral):
        raise ambiguous(file, f"names a band twice ({', '.join(names)})")
    if len(spectral) < 2:
        raise GeoweedError(f"{file} needs at least two spectral bands, and has {', '.join(names)}")
    return tuple(names)


def check_order(names: Sequence[str], own: Sequence[str]) -> None:
    """A folder or a shell lists band files by the alphabet, which is seldom the order that people have in mind."""
    if any(name != found and name in SPECTRAL and name in own for name, found in zip(names, own, strict=True)):
        raise GeoweedError(f"the band files are named {', '.join(own)}, in that order: leave out --bands, or match it")


def ambiguous(file: str, reason: str) -> GeoweedError:
    return GeoweedError(f"{file} {reason}: name its bands in order, as in --bands blue,green,red,rededge,nir")
