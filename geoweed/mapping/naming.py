"""The species pass: name each weed plant of a mapped field with a few-shot model, and paint the tiles again.

Where plants are too many for the network, it names a sample, and that teaches the usual classifier the rest.
"""

import time
from dataclasses import replace
from functools import partial

import numpy as np

from geoweed import storage
from geoweed.classes import ROLES, ClassInfo, new_class, role_table, with_role
from geoweed.fewshot.chips import cut_chips
from geoweed.fewshot.species_model import SpeciesModel
from geoweed.imagery.grid import Window
from geoweed.jit import Array
from geoweed.mapping.finish import Gathered
from geoweed.mapping.job import Job
from geoweed.mapping.tile import map_tile
from geoweed.method.prediction import Prediction
from geoweed.model import Model, load_model
from geoweed.products import cells, plants
from geoweed.scheduling import Flow, Step, single
lazy from geoweed.training.scenes import Scene
lazy from geoweed.training.stages import fit_pipeline
lazy from geoweed.training.train import fitted

UNNAMED = "weed"
MOST_NAMED = 3000
_BATCH, _SCENE_PX, _MOST_SCENES = 32, 1024, 24
_BOX = [plants.TOP, plants.LEFT, plants.BOTTOM, plants.RIGHT]


def naming_flow(mapped: Job, species: SpeciesModel) -> Flow:
    """Returns the job of the named tiles."""
    named = replace(mapped, classes=_with_species(mapped.classes, species), folder=f"{mapped.folder}-named")
    boxes, is_sample, seconds = yield from single("finding plants", partial(_choose, mapped, species))
    starts = range(0, len(boxes), _BATCH)
    title = f"naming {len(boxes):,} plants, about {max(round(seconds * len(boxes) / 60), 1)} min of work"
    batches = yield Step(
        title, (partial(_name, named, species, boxes[start : start + _BATCH], start) for start in starts), len(starts)
    )
    table = np.column_stack([boxes, np.concatenate([np.empty(0, np.uint8), *batches])])
    taught = (
        (yield from single("learning from the sample", partial(_teach, mapped, named, table))) if is_sample else None
    )
    tiles = yield from single("opening", named.unfinished_tiles)
    yield Step(
        "painting species",
        (partial(_paint, mapped.narrowed(tile), named, tile, _touching(table, tile), taught) for tile in tiles),
        len(tiles),
    )
    return named


def _with_species(classes: tuple[ClassInfo, ...], species: SpeciesModel) -> tuple[ClassInfo, ...]:
    """The species and the unnamed weed take the place of the model's own weed classes. A name keeps its code."""
    names = dict.fromkeys([UNNAMED, *species.names])
    kept = [entry for entry in classes if entry.role != "weed" or entry.name in names]
    for name in names:
        if name not in {entry.name for entry in kept}:
            kept.append(new_class(min(set(range(1, 256)) - {entry.code for entry in kept}), name, "weed", kept))
    # Codes stay gapless, so a spare one keeps its old class, with no pixels.
    kept += [entry for entry in classes if entry.code not in {own.code for own in kept}]
    return tuple(sorted(kept, key=lambda entry: ROLES.index(entry.role)))


def _choose(job: Job, species: SpeciesModel) -> tuple[Array, bool, float]:
    """The boxes to name, whether they are only a sample, and the seconds that one takes."""
    with storage.scratch() as scratch:
        gathered = Gathered(job, scratch)
        is_sample = sum(map(len, gathered.plants())) > MOST_NAMED
        table = np.empty((0, plants.VOTES), np.int64)
        for batch in gathered.plants():
            table = np.vstack([table, batch[plants.is_sure(batch, job.grid) | (not is_sample), : plants.VOTES]])
            if is_sample:
                # The sample comes from a few squares, so that teaching reads little of the mosaic.
                square = plants.shuffled(table[:, plants.TOP] // _SCENE_PX << 32 | table[:, plants.LEFT] // _SCENE_PX)
                table = table[np.isin(square, np.unique(square)[:_MOST_SCENES])]
    boxes = table[np.sort(np.argsort(plants.shuffled(table[:, plants.ID]))[:MOST_NAMED])][:, _BOX]
    blank = [np.zeros((64, 64, 3), np.uint8)]
    species.predict(blank)
    start = time.perf_counter()
    species.predict(4 * blank)
    return boxes, is_sample, (time.perf_counter() - start) / 4


def _name(job: Job, species: SpeciesModel, boxes: Array, start: int) -> Array:
    """Their codes, kept so that a resume need not ask the network again."""
    kept = f"{job.folder}/names/{start}"
    if not storage.exists(kept):
        code_of = {entry.name: entry.code for entry in with_role(job.classes, "weed")}
        storage.write(
            kept,
            bytes(
                code_of.get(name or UNNAMED, code_of[UNNAMED]) for name in species.predict(cut_chips(job.view, boxes))
            ),
        )
    return np.frombuffer(storage.read(kept), np.uint8)


def _touching(table: Array, window: Window) -> Array:
    return np.asarray(table[(table[:, :2] < window[2:]).all(axis=1) & (table[:, 2:4] > window[:2]).all(axis=1)])


def _paint_boxes(table: Array, window: Window, codes: Array) -> Array:
    """Small plants come last, so that they keep their names inside a large one's box."""
    for *box, code in sorted(_touching(table, window).tolist(), key=lambda row: -(row[2] - row[0]) * (row[3] - row[1])):
        codes[Window(*box).overlap(window).within(window).slices] = code
    return codes


def _teach(mapped: Job, named: Job, table: Array) -> Model | None:
    kept, view, scenes = f"{named.folder}/taught.gwm", mapped.view, []
    if storage.exists(kept):
        return load_model(kept)
    if not len(table):
        return None
    for top, left in np.unique(table[:, :2] // _SCENE_PX * _SCENE_PX, axis=0).tolist():
        working = view.scale.working(Window(top, left, top + _SCENE_PX, left + _SCENE_PX).overlap(mapped.grid.window))
        held = view.needed(working)
        codes = mapped.variables[0].read(f"{mapped.folder}/pixels.zarr", held)
        codes = np.where(
            role_table(mapped.classes, "weed")[codes], _paint_boxes(table, held, np.zeros_like(codes)), codes
        )
        scenes.append(
            Scene(*view.read(working), view.scale.to_working(codes, held, working), (0, working.top, working.left))
        )
    present = set().union(*(np.unique(scene.labels).tolist() for scene in scenes))
    classes = tuple(entry for entry in named.classes if entry.code in present)
    label_of = np.zeros(256, np.uint8)
    label_of[[entry.code for entry in classes]] = np.arange(1, len(classes) + 1)
    model = fitted(
        replace(mapped.model, classes=classes),
        [replace(scene, labels=label_of[scene.labels]) for scene in scenes],
        fit_pipeline,
        check=False,
    )
    model.save(kept, overwrite=True)
    return model


def _paint(mapped: Job, named: Job, tile: Window, table: Array, taught: Model | None) -> None:
    """What is weed, and how surely, stays as it was mapped. Only the species changes."""
    record = mapped.read_record(tile)
    classes, probability = (variable.read(f"{mapped.folder}/pixels.zarr", tile) for variable in mapped.variables)
    codes = np.full(tile.shape, next(entry.code for entry in named.classes if entry.name == UNNAMED), np.uint8)
    if taught is not None:
        guess = map_tile(mapped.view, taught, tile)[0].likeliest_weed
        np.copyto(codes, guess, where=guess > 0)
    _paint_boxes(table, tile, codes)
    np.copyto(classes, codes, where=role_table(mapped.classes, "weed")[classes])
    codes *= np.unpackbits(record.candidates, count=codes.size).reshape(codes.shape)
    named.write_tile(
        tile, Prediction(classes, probability, codes, codes), record.picture, record.counts[cells.DOUBTFUL]
    )
