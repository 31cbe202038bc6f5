"""Find the signature of Alzheimer's disease in T1-weighted MRI. For research use only."""

import os

import lazy_loader

__version__ = "0.4.0"

# Huge pages spare large tensors most of their page faults. torch reads this at its first tensor.
os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")
# Idle threads that spin for long make a scan many times slower where the cores are shared.
os.environ.setdefault("GOMP_SPINCOUNT", "2000")

# The public names are in __init__.pyi. Each is imported on first use, since torch takes seconds.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
