"""Default styles for QGIS, in its QML."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from xml.etree.ElementTree import Element, SubElement, tostring

from geoweed import vectors

_COVER_STEPS = (
    (0, "#ffffff"),
    (0.002, "#ffe08a"),
    (0.01, "#fdae4b"),
    (0.05, "#f0502d"),
    (0.2, "#b3001b"),
    (1, "#56000d"),
)


def by_value(kind: str, expression: str, colours: Mapping[str, Sequence[int]], is_choice: bool = False) -> str:
    """An RGBA colour for each value of a column or an expression. With `is_choice`, a drop-down list offers them."""
    root = Element("qgis", version="3.22", styleCategories="Symbology|Fields|Forms")
    renderer = SubElement(root, "renderer-v2", type="categorizedSymbol", attr=expression)
    categories, symbols = SubElement(renderer, "categories"), SubElement(renderer, "symbols")
    symbol_type, layer_class = ("fill", "SimpleFill") if kind == "Polygon" else ("marker", "SimpleMarker")
    for number, (name, (*rgb, alpha)) in enumerate(colours.items()):
        SubElement(categories, "category", value=name, label=name or "to label", symbol=str(number), render="true")
        symbol = SubElement(symbols, "symbol", name=str(number), type=symbol_type, alpha="1")
        look = {
            "color": ",".join(map(str, (*rgb, alpha))),
            "outline_color": ",".join(map(str, (*rgb, 255))),
            "outline_width": "0.5" if is_choice else "0.2",
            "size": "6",
        }
        _add_map(SubElement(symbol, "layer", {"class": layer_class}), look)
    if is_choice:
        field = SubElement(SubElement(root, "fieldConfiguration"), "field", name=expression)
        config = SubElement(SubElement(field, "editWidget", type="ValueMap"), "config")
        choices = SubElement(SubElement(config, "Option", type="Map"), "Option", name="map", type="List")
        for name in filter(None, colours):
            _add_map(choices, {name: name})
    return tostring(root, "unicode")


def _add_map(parent: Element, values: Mapping[str, str]) -> None:
    options = SubElement(parent, "Option", type="Map")
    for key, value in values.items():
        SubElement(options, "Option", name=key, type="QString", value=value)


def add_to(geopackage: Path, by_layer: Mapping[str, str]) -> None:
    """Write the table in which QGIS looks for each layer's default style."""
    same = {"f_geometry_column": "geom", "styleName": "geoweed", "useAsDefault": True} | dict.fromkeys(
        ("f_table_catalog", "f_table_schema", "styleSLD", "description", "owner", "ui", "update_time"), ""
    )
    columns: dict[str, list[object]] = {"f_table_name": list(by_layer), "styleQML": list(by_layer.values())}
    columns |= {key: [value] * len(by_layer) for key, value in same.items()}
    vectors.write_layer(geopackage, "layer_styles", None, columns, None, None)


def weed_cover() -> str:
    """For the first band of `density.tif`. QGIS would show the two as red and green, and nothing where one is NaN."""
    root = Element("qgis", version="3.22", styleCategories="Symbology")
    renderer = SubElement(
        SubElement(root, "pipe"), "rasterrenderer", type="singlebandpseudocolor", band="1", opacity="1"
    )
    ramp = SubElement(SubElement(renderer, "rastershader"), "colorrampshader", colorRampType="DISCRETE")
    for most, colour in _COVER_STEPS:
        label = f"up to {100 * most:g}% weed cover" if most else "clean"
        SubElement(ramp, "item", value=str(most), color=colour, alpha="255" if most else "60", label=label)
    return tostring(root, "unicode")
