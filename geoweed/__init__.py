"""Weed maps and spray prescriptions from drone orthomosaics of any size."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

# Each name is imported on first use, so that the command line starts at once.
_HOMES = {
    "GeoweedError": "errors",
    "GeoweedWarning": "errors",
    "Model": "model",
    "Product": "prescription.products",
    "export": "prescription.export",
    "prescribe": "prescription.prescribe",
    "write_report": "report.page",
    "Result": "products.result",
    "evaluate": "training.evaluation",
    "load_model": "model",
    "map_to_folder": "api",
    "map_weeds": "api",
    "open_mosaic": "api",
    "open_result": "products.result",
    "train": "training.train",
    "write_result": "api",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'geoweed' has no attribute {name!r}")
    return getattr(import_module(f"geoweed.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
