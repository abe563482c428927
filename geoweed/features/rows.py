"""Crop rows from a map of plant cover. Direction and spacing are local, so curves and headlands are followed."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy import fft, ndimage
from scipy.signal import find_peaks

from geoweed.imagery.grid import Window
from geoweed.jit import Array

CELL_M = 0.03
"""The cover map's cell, which gives the sizes below in metres."""
BLOCK = 64
_SIDES = (128, 256)
"""The ground looked at round a block: a little for tight curves, and more for sparse plants."""
REACH = max(_SIDES) // 2 - BLOCK // 2
_SPACINGS, _PLANT_CELLS, _BLUR_CELLS = (4, 55), 3, 1
_CLEAR = 30
"""How far the rows' wave must stand above waves of its length in other directions. Chance gives about 12."""


@dataclass(frozen=True)
class Rows:
    """Straight, parallel rows through one block of the cover map."""

    block: Window
    across: Array
    """The unit (row, column) vector at right angles to them."""
    offsets: Array
    """How far along `across` each lies from the block's middle."""
    spacing: float

    @property
    def middle(self) -> Array:
        return np.array([self.block.top, self.block.left]) + BLOCK / 2

    def distance(self, points: Array) -> Array:
        """From (n, 2) positions to the nearest row, in spacings."""
        position = (points - self.middle) @ self.across
        return np.asarray(np.abs(position[:, None] - self.offsets).min(axis=1) / self.spacing)

    def segments(self) -> Array:
        """(n, 2, 2): the two (row, column) ends of each row's part in the block."""
        along = np.array([self.across[1], -self.across[0]]) + 1e-12
        points = self.middle + self.offsets[:, None] * self.across
        crossings = (np.reshape(self.block, (2, 1, 2)) - points) / along
        enter, leave = crossings.min(axis=0).max(axis=1), crossings.max(axis=0).min(axis=1)
        return np.asarray(points[:, None] + np.column_stack([enter, leave])[..., None] * along)[leave > enter]


def find_rows(cover: Array, held: Window, wanted: Window) -> Iterator[Rows]:
    """The rows in each block of `wanted` that has clear ones. `cover` is the window `held` of the map."""
    for block in wanted.tiles(BLOCK):
        block = Window(block.top // BLOCK * BLOCK, block.left // BLOCK * BLOCK, block.bottom, block.right)
        if not cover[block.overlap(held).within(held).slices].any():
            continue
        for side in _SIDES:
            window = Window(block.top, block.left, block.top + BLOCK, block.left + BLOCK).grown((side - BLOCK) // 2)
            patch, shared = np.zeros(window.shape, np.float32), window.overlap(held)
            patch[shared.within(window).slices] = cover[shared.within(held).slices]
            if wave := _wave(patch):
                yield Rows(block, *_lines(patch, *wave), wave[1])
                break


def evened(cover: Array) -> Array:
    """A cover map for a sparse, uneven crop, where a few large plants would drown the rows of the rest.

    It is also blurred, or the overtones of thin rows would be as strong as their own wave.
    """
    around = ndimage.gaussian_filter(cover.astype(np.float32), _PLANT_CELLS) + 0.002 * max(cover.max(), 1)
    return np.asarray(ndimage.gaussian_filter(cover / around**0.8, _BLUR_CELLS))


@cache
def _spectrum_plan(side: int) -> tuple[Array, Array, Array]:
    """A taper, each frequency, and rings of like wavelength as rows of flat positions."""
    down, across = np.meshgrid(fft.fftfreq(side), fft.rfftfreq(side), indexing="ij")
    frequency = np.column_stack([down.ravel(), across.ravel()])
    cycles = np.hypot(*frequency.T)
    usable = np.flatnonzero((cycles >= max(1 / _SPACINGS[1], 4 / side)) & (cycles <= 1 / _SPACINGS[0]))
    usable = usable[np.argsort(cycles[usable], kind="stable")]
    ring = side // 2
    return (
        np.outer(*[np.hanning(side)] * 2).astype(np.float32),
        frequency,
        usable[: len(usable) // ring * ring].reshape(-1, ring),
    )


def _wave(patch: Array) -> tuple[float, float] | None:
    """The direction across the rows, and their spacing."""
    taper, frequency, rings = _spectrum_plan(len(patch))
    power = np.abs(fft.rfft2((patch - np.average(patch, weights=taper)) * taper)).ravel()[rings] ** 2
    clear = power > _CLEAR * np.median(power, axis=1, keepdims=True)
    if not clear.any():
        return None
    waves, strength = frequency[rings[clear]], power[clear]
    best = waves[np.argmax(strength)]
    # Thin rows have overtones as strong as the wave itself.
    for overtone in (3, 2):
        near = np.minimum(np.hypot(*(waves - best / overtone).T), np.hypot(*(waves + best / overtone).T)) < 1 / len(
            patch
        )
        if (strength[near] > 0.4 * strength.max()).any():
            best = best / overtone
            break
    return float(np.arctan2(*best)), float(1 / np.hypot(*best))


def _lines(patch: Array, angle: float, spacing: float) -> tuple[Array, Array]:
    """Refine the direction, and find each row for itself: a drill's passes seldom meet at the spacing."""
    side = len(patch)
    at = np.nonzero(patch)
    points, weight = np.column_stack(at) + 0.5 - side / 2, (patch * _spectrum_plan(side)[0])[at]
    angles = angle + np.linspace(-1, 1, 9) * spacing / side
    directions = np.column_stack([np.sin(angles), np.cos(angles)])
    profiles = [np.bincount(np.rint(points @ across + side).astype(int), weight, 2 * side) for across in directions]
    smoothed = ndimage.gaussian_filter1d(profiles, spacing / 10, axis=1)
    best = np.argmax((smoothed**2).sum(axis=1))
    profile = smoothed[best]
    peaks = find_peaks(profile, distance=max(0.65 * spacing, 1))[0]
    if not len(peaks):
        return directions[best], np.array([np.inf])
    bend = (profile[peaks - 1] - profile[peaks + 1]) / (
        profile[peaks - 1] - 2 * profile[peaks] + profile[peaks + 1] - 1e-9
    )
    return directions[best], peaks + bend / 2 - side
