import json
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pystac
import pytest

from geoweed.cli.main import build_parser
from tests import servers
from tests.helpers import assert_same_result, read, write

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def test_the_demo_and_then_every_example_that_uses_it(cli, tmp_path):
    assert "report.html" in cli("demo", "-o", "demo") and (tmp_path / "demo/rx/TASKDATA/GRD00001.bin").exists()
    assert "--overwrite" in cli("demo", "-o", "demo", fails=True)
    shutil.copytree(ROOT / "workflows", tmp_path / "workflows")
    assert "0 of 1 flights failed" in cli("run", "workflows/local.yaml")
    examples = re.findall(r"```python\n(.*?)```", (ROOT / "docs/python.md").read_text(), re.S)
    exec(examples[0], names := {})
    assert float(names["result"].cells.weed_cover.max()) > 0


def test_every_command_in_the_docs_parses():
    import shlex

    lines = [
        line
        for page in PAGES
        for line in page.read_text().replace("\\\n", "").splitlines()
        if line.startswith("geoweed ")
    ]
    commands = [line for line in lines if re.search(r" -|\.\w+( |$)", line) and not line.endswith((".", ":"))]
    assert len(commands) > 20 and all(
        build_parser().parse_args(shlex.split(line, comments=True)[1:]).run for line in commands if " -o " in line
    )


def test_the_example_catalog_is_valid():
    assert pystac.Catalog.from_file(str(ROOT / "catalogs/example/catalog.json")).validate_all() == 1


def test_train_map_evaluate_prescribe_export_and_report(sim, cli):
    names = "--class-names", "soil,maize,dock,grass"
    assert "--crop" in cli(
        "train", sim / "train.tif", "--labels", sim / "labels.tif", *names, "-o", "m.gwm", fails=True
    )
    assert "held-out" in cli(
        "train",
        sim / "train.tif",
        "--labels",
        sim / "labels.tif",
        *names,
        "--crop",
        "maize",
        "--weed",
        "dock,grass",
        "-o",
        "m.gwm",
    )
    assert "left" in cli("map", sim / "field.tif", "--model", "m.gwm", "-o", "result", "--cell", 0.5, "--workers", 2)
    assert json.loads(cli("evaluate", "result", "--truth", sim / "truth.tif", "--json"))["iou"]["maize"] > 90
    assert (
        "2250 x 1250" in cli("info", sim / "field.tif")
        and "; 0% is outside" in cli("info", sim / "field.tif")
        and "3 dock (weed)" in cli("info", "m.gwm")
        and "0.5 m" in cli("info", "result")
    )
    printed = cli(
        "prescribe",
        "result",
        "--by",
        "cover",
        "--steps",
        "0:100,2%:200",
        "--product",
        "species=grass",
        "rate=150",
        "dose=1",
        "-o",
        "rx",
    )
    assert "L of grass mix" in printed and "RTK" in printed
    assert "prescription.kml" in cli("export", "rx/prescription.gpkg", "--format", "kml", "-o", "earth")
    assert "boundary" in cli("export", "rx", "--format", "isoxml", "-o", "stick", fails=True)
    assert "report.html" in cli("report", "result", "-o", "report.html")


@pytest.mark.parametrize(
    ("image", "model", "message"),
    [
        ("missing.tif", "model.gwm", "no such file"),
        ("cut.tif", "model.gwm", "truncated"),
        ("model.gwm", "model.gwm", "not a raster"),
        ("infrared.tif", "model.gwm", "with no blue"),
        ("black.tif", "model.gwm", "no imaged ground"),
        ("field.tif", "field.tif", "not a geoweed model"),
    ],
)
def test_bad_input_gives_one_message_and_no_result(sim, cli, tmp_path, image, model, message):
    for name in ("field.tif", "model.gwm"):
        shutil.copy(sim / name, tmp_path)
    (tmp_path / "cut.tif").write_bytes((sim / "field.tif").read_bytes()[:3_000_000])
    write("infrared.tif", read(sim / "train.tif"), like=sim / "train.tif", descriptions=("NIR", "Green", "Red"))
    write("black.tif", np.zeros((3, 50, 50), np.uint8), like=sim / "train.tif")
    printed = cli("map", image, "--model", model, "-o", "out", fails=True)
    assert message in printed and printed.count("error:") == 1 and not (tmp_path / "out/summary.json").exists()


def test_ctrl_c(sim, tmp_path):
    write(tmp_path / "wide.tif", np.tile(read(sim / "field.tif"), (3, 3)), like=sim / "field.tif", tiled=True)
    words = ["map", tmp_path / "wide.tif", "--model", sim / "model.gwm", "-o", tmp_path / "out", "--tile", "1024"]
    run = subprocess.Popen(
        [sys.executable, "-m", "geoweed", *words],
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
    )
    servers.wait_for(lambda: any((tmp_path / "out").rglob("records")), "a tile")
    run.send_signal(signal.SIGINT)
    printed = run.communicate()[1]
    assert (
        run.returncode == 130
        and "interrupted" in printed
        and "Traceback" not in printed
        and not (tmp_path / "out/summary.json").exists()
    )


def test_every_public_name_loads_without_torch():
    code = "import sys; from geoweed import *; print(callable(finetune), 'torch' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == ["True", "False"]


def test_help_loads_no_heavy_library():
    code = (
        "import sys, geoweed.cli.main as m; m.build_parser(); print({'numpy', 'rasterio', 'fsspec'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_the_program_maps_the_same_without_the_libraries_that_it_hides(sim, result, tmp_path):
    words = "map", sim / "field.tif", "--model", sim / "model.gwm", "-o", tmp_path / "out"
    run = subprocess.run([sys.executable, "-X", "importtime", "-m", "geoweed", *words], capture_output=True, text=True)
    assert run.returncode == 0 and "pandas.core" not in run.stderr
    assert_same_result(tmp_path / "out", result.location)
