"""What the GPU backends share."""


class GpuSizes:
    """Few, large launches and few synchronisations. The fields are explained on `Backend`."""

    chunk_elements = 2**26
    tile_rows = 2048
    check_every = 8
    call_cost = 3e8
    read_cost = 60.0
    small_work = 0  # fusing saves the calls, and most GPUs are slow in float64
    memory_limit = 16 * 2**30
