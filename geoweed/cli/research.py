"""texture, segment and chips: the papers' methods on their own."""

import json
from typing import Any

import geoweed
from geoweed.cli import options
from geoweed.cli.display import progress_bars, table
lazy from geoweed import model_file
lazy from geoweed.fewshot.photos import find_photos


def add_commands(commands: Any) -> None:
    parser = options.command(commands, "texture", _texture)
    _add_plane(parser, "a GeoTIFF for windows, or a CSV for regions or the whole picture")
    parser.add_argument("--window", type=int, metavar="PIXELS", help="(default: 7)")
    parser.add_argument("--levels", type=int, metavar="N", help="of grey (default: 64)")
    parser.add_argument(
        "--features", metavar="NAMES", help="as in asm,contrast,correlation,homogeneity,entropy (default: all 16)"
    )
    parser.add_argument("--distance", type=int, metavar="PIXELS", help="between a pair (default: 1)")
    parser.add_argument(
        "--directions",
        choices=("mean", "spread", "each"),
        help="their mean (default), also their spread, or each of the four",
    )
    parser.add_argument("--regions", metavar="FILE", help="a raster of region numbers, for a row each")
    parser.add_argument(
        "--range",
        dest="value_range",
        type=float,
        nargs=2,
        metavar=("LOW", "HIGH"),
        help="the values that the levels divide",
    )

    parser = options.command(commands, "segment", _segment)
    _add_plane(parser, "the GeoTIFF of region numbers")
    parser.add_argument("--method", choices=("graph", "two-scale", "pixel", "multiscale"), help="(default: graph)")
    parser.add_argument("--smoothness", type=float, help="higher gives fewer regions (default: 1)")
    parser.add_argument(
        "--polygons", metavar="FILE", help="also write the regions and their features to this GeoPackage"
    )

    chips = options.group(commands, "chips", "Name species from a few pictures of each.")
    parser = options.command(chips, "extract", _extract)
    parser.add_argument("result")
    options.add_output(parser, "the folder to write")
    parser.add_argument("--most", type=int, metavar="N", help="(default: 1000)")
    parser.add_argument("--image", metavar="FILE", help="the mosaic, if it has moved")

    parser = options.command(chips, "evaluate", _evaluate)
    _add_examples(parser)
    parser.add_argument("--shots", type=int, metavar="N", help="pictures of each class to learn from (default: 5)")
    parser.add_argument("--draws", type=int, metavar="N", help="(default: 20)")
    parser.add_argument("--seed", type=int)
    options.add_json(parser)

    parser = options.command(chips, "train", _train)
    _add_examples(parser)
    options.add_output(parser, "the model file to write, as in species.gwm")

    parser = options.command(chips, "predict", _predict)
    parser.add_argument("model")
    parser.add_argument("pictures", nargs="+", metavar="PICTURE", help="files, or folders of them")
    options.add_json(parser)

    parser = options.command(chips, "finetune", _finetune)
    _add_examples(parser, svm=False)
    options.add_output(parser, "the file to write, which then serves as a --network")
    parser.add_argument("--loss", choices=("triplet", "contrastive", "plain"), help="(default: triplet)")
    parser.add_argument("--epochs", type=float, help="(default: 30)")
    parser.add_argument("--seed", type=int)


def _add_plane(parser: Any, output: str) -> None:
    parser.add_argument("image")
    options.add_output(parser, output)
    parser.add_argument("--band", help="a number from 1, a band's name, or h, s, v, exg or grey (default)")
    options.add_bands(parser)
    options.add_workers(parser, cluster=False)


def _add_examples(parser: Any, svm: bool = True) -> None:
    parser.add_argument("folder", help="with a subfolder of pictures for each class")
    parser.add_argument(
        "--network", help="dinov2 (default), inception, a local folder, or a file from `chips finetune`"
    )
    if svm:
        parser.add_argument("--features", choices=("embedding", "texture"), help="(default: embedding)")
        parser.add_argument("--stepwise", action="store_true", help="select features by stepwise discriminant analysis")


def _texture(**given: Any) -> None:
    """Compute co-occurrence texture (Wang & Lü 2014)."""
    geoweed.write_texture(**given)


def _segment(**given: Any) -> None:
    """Split an image into regions, with no labels (Rouquet & Bonton 1997)."""
    print(f"{geoweed.write_segments(**given):,} regions")


def _extract(**given: Any) -> None:
    """Cut out a picture of each weed in a result."""
    print(f"Wrote {geoweed.extract_chips(**given):,} pictures. Sort some into a folder for each species.")


def _evaluate(as_json: bool = False, **given: Any) -> None:
    """Measure accuracy from a few pictures of each class."""
    scores = geoweed.evaluate_species(**given)
    text = "{accuracy}% at {shots} shots (95% interval {interval[0]} to {interval[1]}, over {draws} draws)".format(
        **scores
    )
    print(json.dumps(scores) if as_json else text)


def _train(out: str, overwrite: bool = False, **given: Any) -> None:
    """Learn species from a folder of pictures."""
    model_file.check_replaceable(out, overwrite)
    model = geoweed.train_species(**given)
    model.save(out, overwrite)
    print(f"Learnt {', '.join(model.names)} from {len(model.examples):,} pictures.")


def _predict(model: str, pictures: list[str], as_json: bool = False) -> None:
    """Name the species in pictures."""
    species, paths = geoweed.load_species_model(model), find_photos(pictures)
    names = dict(zip(map(str, paths), species.predict(paths), strict=True))
    print(
        json.dumps(names)
        if as_json
        else table([(path, name or "(unlike every example)") for path, name in names.items()], 2)
    )


def _finetune(**given: Any) -> None:
    """Fine-tune the embedding on source classes (Argüeso et al. 2020)."""
    with progress_bars() as progress:
        geoweed.finetune(progress=progress, **given)
