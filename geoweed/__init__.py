"""Weed maps and spray prescriptions from drone orthomosaics of any size."""

lazy from geoweed.analysis.segment import write_segments
lazy from geoweed.analysis.texture import write_texture
lazy from geoweed.api import map_to_folder, map_weeds, open_mosaic, write_result
lazy from geoweed.archive.compare import compare
lazy from geoweed.archive.season import run_workflow
lazy from geoweed.archive.timeline import open_season
lazy from geoweed.classify.estimators import MixedKernelSVC, StepwiseDiscriminant
lazy from geoweed.errors import GeoweedError, GeoweedWarning
lazy from geoweed.features.photo import photo_features
lazy from geoweed.features.texture import cooccurrence_features
lazy from geoweed.fewshot.chips import extract_chips
lazy from geoweed.fewshot.learn import evaluate_species, train_species
lazy from geoweed.fewshot.species_model import SpeciesModel, load_species_model
lazy from geoweed.fewshot.tuning import finetune
lazy from geoweed.model import Model, load_model
lazy from geoweed.prescription.export import export
lazy from geoweed.prescription.prescribe import prescribe
lazy from geoweed.prescription.products import Product
lazy from geoweed.products.result import Result, open_result
lazy from geoweed.report.page import write_report
lazy from geoweed.segment.relax import segment_array, vinet
lazy from geoweed.training.evaluation import evaluate
lazy from geoweed.training.labelling import new_labels, suggest_labels
lazy from geoweed.training.train import train

__version__ = "0.10.0"

__all__ = [
    "GeoweedError",
    "GeoweedWarning",
    "MixedKernelSVC",
    "Model",
    "Product",
    "Result",
    "SpeciesModel",
    "StepwiseDiscriminant",
    "compare",
    "cooccurrence_features",
    "evaluate",
    "evaluate_species",
    "export",
    "extract_chips",
    "finetune",
    "load_model",
    "load_species_model",
    "map_to_folder",
    "map_weeds",
    "new_labels",
    "open_mosaic",
    "open_result",
    "open_season",
    "photo_features",
    "prescribe",
    "run_workflow",
    "segment_array",
    "suggest_labels",
    "train",
    "train_species",
    "vinet",
    "write_report",
    "write_result",
    "write_segments",
    "write_texture",
]
