"""Array types that say what Numba must know. `compiler` reads its signatures from annotations.

In compiled code, plain `Floats` and `Ints` are contiguous vectors.
"""

from typing import Annotated, TypeAlias

import numpy as np
from numpy.typing import NDArray

from credibly.arrays import Floats, Ints

# Unsigned, so that the compiled code need not allow for counting from the end.
Places: TypeAlias = NDArray[np.uint32]
Matrix: TypeAlias = Annotated[Floats, 2, "C"]
StridedMatrix: TypeAlias = Annotated[Floats, 2, "A"]
Cube: TypeAlias = Annotated[Floats, 3, "C"]
IntMatrix: TypeAlias = Annotated[Ints, 2, "C"]
PlaceMatrix: TypeAlias = Annotated[Places, 2, "C"]
