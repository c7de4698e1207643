"""What a cascade is.

Inside this package a batch is features-major: (copies, features, rows), or (features, rows) where all
copies share it. Numbers that belong to a row then broadcast along the contiguous axis.
"""

from .cascade import Cascade
from .joined import Joined
from .kernel import Kernel
from .octahedron import Octahedron
from .package import Package
from .points import Points

__all__ = ["Cascade", "Joined", "Kernel", "Octahedron", "Package", "Points"]
