"""Weed maps and spray prescriptions from drone orthomosaics of any size."""

import lazy_loader

__version__ = "0.4.0"

# The public names are listed in `__init__.pyi`. Each is imported on first use, so the command line starts at once.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
