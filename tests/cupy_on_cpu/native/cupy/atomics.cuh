// Hides CuPy's header of this name, which needs a GPU's instructions. cuda.h has atomicAdd.
