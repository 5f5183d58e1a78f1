"""A zoo of supervised topic models on NumPyro and JAX.

Names are imported on first use, so that the command line starts without loading JAX.
"""

from pathlib import Path

import lazy_loader

__version__ = "0.3.0"

# `models` and `inference` install as subpackages. In a clone, they lie beside this folder.
_CLONE = Path(__file__).parent.parent
if not (Path(__file__).parent / "models").is_dir():
    __path__.append(str(_CLONE))

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
