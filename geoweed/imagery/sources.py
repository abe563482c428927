"""Where a mosaic's raw values come from. A source pickles as an address, never as an open handle."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

from geoweed.imagery.bands import known_name
from geoweed.imagery.grid import Grid, Window
from geoweed.jit import Array


@dataclass(frozen=True)
class Header:
    name: str
    grid: Grid
    dtype: str
    descriptions: tuple[str | None, ...]
    tags: tuple[str, ...]
    nodata: float | None
    block: tuple[int, int]
    """The rows and columns that are decoded together."""
    driver: str = ""

    @property
    def band_names(self) -> list[str]:
        """What the file itself calls each band."""
        return [known_name(text) or tag for text, tag in zip(self.descriptions, self.tags, strict=True)]


@dataclass(frozen=True)
class Source(ABC):
    header: Header

    @abstractmethod
    def read(self, window: Window, bands: Sequence[int]) -> tuple[Array, Array | None]:
        """(bands, y, x) values as stored, and the file's own mask of valid pixels if it has one."""

    @abstractmethod
    def version(self) -> list[str]:
        """Changes whenever the pixels may have."""

    @property
    def locations(self) -> list[str]:
        """What to open to get the same source again."""
        return []

    @property
    def files(self) -> list[str]:
        """Every file that the pixels come from."""
        return []

    def narrowed(self, window: Window) -> Source:
        """What to send to a worker that reads only this window."""
        return self
