"""Labelled windows of the training images, their altered copies, and folds that keep neighbours together."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from geoweed.classes import ClassInfo
from geoweed.imagery.grid import Window
from geoweed.jit import Array
from geoweed.method.prediction import Method, Prediction

_LEAST_BLOCKS = 9


@dataclass(frozen=True)
class Scene:
    planes: Array
    """(n, y, x) uint8 bands or colours, at the working pixel size."""
    valid: Array
    labels: Array
    """(y, x) uint8: 0 is unlabelled, and the rest count from 1 in the order of the model's classes."""
    origin: tuple[int, int, int]
    """Its image's number, and its first row and column there."""
    zoom: float = 1.0
    is_weedier: bool = False
    """Pasted weeds teach what weeds look like, but say nothing of how common they are."""
    inferred: Array | bool = False
    """Where a label was worked out from a click or a loose outline, and may have spread to a touching plant."""

    @property
    def window(self) -> Window:
        return Window(0, 0, *self.valid.shape)

    def mapped(self, method: Method, classes: Sequence[ClassInfo]) -> Prediction:
        """A scene of bands as a method sees it, with labels for codes."""
        numbered = [replace(entry, code=label) for label, entry in enumerate(classes, 1)]
        return method.predict(method.planes(self.planes, self.valid), self.valid, self.window, numbered, 1.0)

    def block_of(self, rows: Array, columns: Array, side: int) -> Array:
        """A key for the square of ground that each pixel lies in, the same in every copy."""
        image, top, left = self.origin
        row, column = (
            (at / self.zoom + start).astype(np.int64) // side for at, start in ((rows, top), (columns, left))
        )
        return np.asarray(image << 48 | row << 24 | column)


@dataclass(frozen=True)
class Folds:
    """Squares of ground dealt into folds, so that each fold has its share of every class."""

    side: int
    blocks: Array
    fold: Array

    @classmethod
    def deal(cls, scenes: Sequence[Scene], count: int) -> Folds:
        originals = [scene for scene in scenes if scene.zoom == 1]
        places = [tuple(2 * at for at in np.nonzero(scene.labels[::2, ::2])) for scene in originals]
        places = [(rows[:: len(rows) // 50_000 + 1], columns[:: len(rows) // 50_000 + 1]) for rows, columns in places]
        label = np.concatenate([scene.labels[at] for scene, at in zip(originals, places, strict=True)])
        label = np.unique(label, return_inverse=True)[1]
        for side in (256, 128, 64, 32, 16, 8):
            keys = np.concatenate(
                [scene.block_of(at[0], at[1], side) for scene, at in zip(originals, places, strict=True)]
            )
            blocks, block = np.unique(keys, return_inverse=True)
            held = np.zeros((len(blocks), label.max() + 1))
            np.add.at(held, (block, label), 1)
            if np.count_nonzero(held, axis=0).min() >= _LEAST_BLOCKS:
                break
        held /= held.sum(axis=0)
        fold, dealt = np.zeros(len(blocks), int), np.zeros((count, held.shape[1]))
        for index in np.argsort(-held.max(axis=1), kind="stable"):
            fold[index] = np.argmin(dealt @ held[index])
            dealt[fold[index]] += held[index]
        return cls(side, blocks, fold)

    def at(self, scene: Scene, rows: Array, columns: Array) -> Array:
        keys = scene.block_of(rows, columns, self.side)
        return np.asarray(self.fold.take(np.searchsorted(self.blocks, keys), mode="clip"))

    def plane(self, scene: Scene) -> Array:
        """The fold of every pixel of a scene, in steps of 4 px."""
        height, width = scene.valid.shape
        coarse = self.at(scene, np.arange(0, height, 4)[:, None], np.arange(0, width, 4)).astype(np.uint8)
        return coarse.repeat(4, 0).repeat(4, 1)[:height, :width]


def sample_pixels(
    scenes: Sequence[Scene], planes: Sequence[Array], wanted: Sequence[int], count: int = 20_000
) -> Array:
    """(n, planes) float32 values, evenly from the pixels that have any of the wanted labels."""
    table = np.isin(np.arange(256), wanted)
    step = 1 + int((sum(np.count_nonzero(table[scene.labels[::4, ::4]]) for scene in scenes) * 4 / count) ** 0.5)
    thinned = (slice(None, None, step),) * 2
    found = [own[(..., *thinned)][:, table[scene.labels[thinned]]] for scene, own in zip(scenes, planes, strict=True)]
    return np.hstack(found).T.astype(np.float32)
