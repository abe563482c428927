"""Measure geoweed, and print the tables of docs/benchmarks.md as Markdown."""

import argparse
import tempfile
import warnings
from pathlib import Path

from benchmarks import accuracy, papers, scale, speed
from benchmarks.bench import Bench

SECTIONS = {
    "peers": speed.beside_peers,
    "errors": accuracy.errors_by_cause,
    "gigapixel": speed.gigapixel,
    "stages": speed.stage_times,
    "ablation": accuracy.ablation,
    "labels": accuracy.few_labels,
    "loop": accuracy.labelling_loop,
    "rows": accuracy.from_rows,
    "carry-over": accuracy.carry_over,
    "spraying": accuracy.spraying,
    "width": speed.width,
    "growth": scale.growth,
    "farm": scale.farm_prescription,
    "season": scale.season,
    "texture": papers.texture,
    "relaxations": papers.relaxations,
    "patch": papers.patch,
    "fewshot": papers.few_shot,
    "tuning": papers.tuning,
    "species": papers.species,
}


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("fields", type=Path, help="a folder of labelled fields, as docs/benchmarks.md describes")
    parser.add_argument("sections", nargs="*", metavar="SECTION", help=f"by default all of {', '.join(SECTIONS)}")
    parser.add_argument("--peers", type=Path, metavar="SCRIPT", help="the script that trains and times the other tools")
    parser.add_argument("--only-peers", default="grass-smap,otb-rf,skimage-rf,unet", metavar="NAMES")
    parser.add_argument("--unet-steps", type=int, default=2000)
    parser.add_argument("--chips", type=Path, help="a folder of picture sets, each with source/ and target/")
    parser.add_argument("--side", type=int, default=32768, help="of the large mosaic, in pixels")
    parser.add_argument("--work", type=Path, help="keep models and mosaics here between runs")
    options = parser.parse_intermixed_args()
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(options, (options.work or Path(scratch)).resolve())
        for name in options.sections or SECTIONS:
            print(f"\n## {name}\n", flush=True)
            for number, row in enumerate(SECTIONS[name](bench)):
                cells = (f"{cell:.1f}" if isinstance(cell, float) else str(cell) for cell in row)
                print(f"| {' | '.join(cells)} |" + ("" if number else "\n" + "|---" * len(row) + "|"), flush=True)


main()
