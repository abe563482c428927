"""demo, train, map, evaluate, info and labels."""

import json
import sys
from typing import Any

import geoweed
from geoweed.cli import options
from geoweed.cli.display import progress_bars, scores_text, table
from geoweed.errors import GeoweedError
lazy from geoweed import model_file
lazy from geoweed.allocator import keep_freed_memory
lazy from geoweed.demo import run_demo
lazy from geoweed.info import facts_of, result_facts
lazy from geoweed.storage import redact

_ROLES = ("soil", "crop", "weed", "protect")


def add_commands(commands: Any) -> None:
    parser = options.command(commands, "demo", _demo)
    parser.add_argument("-o", "--out", "--output", default="demo", help="the folder to write (default: demo)")
    options.add_overwrite(parser)

    parser = options.command(commands, "train", _train)
    parser.add_argument("images", nargs="+", metavar="IMAGE", help="mosaics, or folders of a mosaic's tiles or bands")
    parser.add_argument(
        "--labels",
        required=True,
        nargs="+",
        action="extend",
        metavar="FILE",
        help="vector files, CSV tables of points, or rasters",
    )
    options.add_output(parser, "the model file to write, as in model.gwm")
    parser.add_argument(
        "--class-names",
        metavar="NAMES",
        help="the names of a raster's codes from 1, as in soil,crop,weed, or from 0, as in 0=soil,crop,weed",
    )
    parser.add_argument("--class-column", metavar="NAME", help="the column that holds the class (default: class)")
    roles = parser.add_argument_group(
        "roles", "The names soil, crop and weed* imply theirs. Any other class needs one."
    )
    for role in _ROLES:
        roles.add_argument(
            f"--{role}", action="append", metavar="NAMES", help="never to be sprayed" if role == "protect" else None
        )
    parser.add_argument(
        "--method", choices=("regions", "patch"), help="patch is Chapron & Assemat's SVM (default: regions)"
    )
    parser.add_argument("--form", choices=("linear", "rbf", "soft"), help="the patch SVM's form (default: soft)")
    options.add_reading(parser)

    parser = options.command(commands, "map", _map)
    parser.add_argument(
        "image", nargs="+", metavar="IMAGE", help="a mosaic, or the files or folder of its tiles or bands"
    )
    options.add_output(parser, "the result folder")
    way = parser.add_mutually_exclusive_group(required=True)
    way.add_argument("--model", default=None, metavar="FILE", help="a model from `geoweed train`")
    way.add_argument("--rows", action="store_true", help="no labels: learn crop and weeds from the crop rows")
    way.add_argument("--fallow", action="store_true", help="no labels: every plant is a weed")
    parser.add_argument("--species", metavar="FILE", help="name each weed with a model from `geoweed chips train`")
    options.add_boundary(parser)
    parser.add_argument(
        "--cell", dest="cell_m", type=float, metavar="METRES", help="the side of a cell (default: 0.25)"
    )
    parser.add_argument(
        "--tile", dest="tile_px", type=int, metavar="PIXELS", help="the side of a task's tile (default: up to 5120)"
    )
    options.add_workers(parser)
    options.add_reading(parser)

    parser = options.command(commands, "evaluate", _evaluate)
    parser.add_argument("result")
    parser.add_argument("--truth", required=True, metavar="FILE", help="a raster of class codes, on any grid")
    parser.add_argument(
        "--class-names", metavar="NAMES", help="the names of its codes, as for train (default: the result's)"
    )
    options.add_json(parser)

    parser = options.command(commands, "info", _info)
    parser.add_argument("location", metavar="PATH")
    options.add_json(parser)
    options.add_reading(parser)

    labels = options.group(commands, "labels", "Make layers to label in QGIS.")
    parser = options.command(labels, "new", _new_labels)
    parser.add_argument("image")
    options.add_output(parser, "the GeoPackage to write", overwrite=False)
    parser.add_argument("--classes", "--class-names", metavar="NAMES", help="(default: soil,crop,weed)")
    parser = options.command(labels, "suggest", _suggest_labels)
    parser.add_argument("result")
    options.add_output(parser, "the GeoPackage to write", overwrite=False)
    parser.add_argument("--count", type=int, metavar="N", help="how many plants (default: 30)")


def _demo(out: str, overwrite: bool = False) -> None:
    """Simulate a field, then train, map and prescribe on it."""
    run_demo(out, overwrite, print)


def _train(images: list[str], out: str, overwrite: bool = False, **given: Any) -> None:
    """Learn a model from mosaics and labels."""
    keep_freed_memory()
    model_file.check_replaceable(out, overwrite)
    roles: dict[str, str] = {}
    for role in _ROLES:
        for name in (name for names in given.pop(role, []) for name in names.split(",")):
            if roles.setdefault(name, role) != role:
                raise GeoweedError(f"the class {name!r} is given two roles, {roles[name]} and {role}")
    print("Training. This takes a minute or two.", file=sys.stderr)
    model = geoweed.train(images, roles=roles, **given)
    model.save(out, overwrite)
    if model.accuracy:
        print(f"Accuracy on spatially held-out labels: {scores_text(model.accuracy)}\n")
    else:
        print("The labels are too few to hold any out, so there is no accuracy to give.")
    print(f"Wrote {redact(out)}")


def _map(image: list[str], model: str | None, out: str, **given: Any) -> None:
    """Map the weeds in a mosaic. An unfinished run goes on where it stopped."""
    keep_freed_memory()
    with progress_bars() as progress:
        result = geoweed.map_to_folder(image, model, out, progress=progress, **given)
    facts = result_facts(result)
    print(table([(key, facts[key]) for key in ("imaged", "weeds", "plants")], 2))
    print(f"Wrote {redact(out)}. Look at preview.png there first.")


def _evaluate(as_json: bool = False, **given: Any) -> None:
    """Score a result against known truth."""
    scores = geoweed.evaluate(**given)
    recall, precision = (scores[f"cell_{name}"] for name in ("recall", "precision"))
    cells = "Weedy cells: recall {}, precision {}".format(
        *("-" if own is None else f"{own}%" for own in (recall, precision))
    )
    print(json.dumps(scores) if as_json else f"{scores_text(scores)}\n\n{cells}")


def _info(as_json: bool = False, **given: Any) -> None:
    """Describe a mosaic, a model or a result."""
    facts = facts_of(**given)
    print(json.dumps(facts) if as_json else table(list(facts.items()), 2))


def _new_labels(**given: Any) -> None:
    """Write empty layers for a mosaic, with their classes and style."""
    geoweed.new_labels(**given)
    print(
        f"Wrote {redact(given['out'])}. Open it in QGIS over the mosaic, and outline or click about 20 of each class."
    )


def _suggest_labels(**given: Any) -> None:
    """Pick the plants whose labels would help most."""
    count = geoweed.suggest_labels(**given)
    print(f"Wrote {count} points to {redact(given['out'])}. Fill in their class, then add the file to --labels.")
