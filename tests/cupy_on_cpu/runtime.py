"""The CUDA runtime and driver. Each function takes the leading arguments of the CuPy wrapper that it replaces."""

import ctypes
import itertools
import re

from cupy_backends.cuda.api import driver, runtime

from . import kernels, memory
from .counters import count_download, count_launch, count_upload

CUDA_VERSION = 12090
DEVICE_BYTES = 4 * 2**30
WARP_SIZE = 32
# Values of CUDA's enumerations.
_WARP_SIZE_ATTRIBUTE, _MAJOR_VERSION_ATTRIBUTE = 10, 75
_UNREGISTERED_MEMORY, _DEVICE_MEMORY = 0, 2

_ATTRIBUTES = {_WARP_SIZE_ATTRIBUTE: WARP_SIZE, _MAJOR_VERSION_ATTRIBUTE: 9}
_handles = itertools.count(1000)


def _nothing():
    return None


def _zero():
    return 0


def _new_handle():
    return next(_handles)


def _set_device(index):
    memory.current.device = index


def _copy(target, source, size):
    if memory.device_at(source) is None:
        count_upload(size)
    elif memory.device_at(target) is None:
        count_download(size)
    else:
        count_launch("memcpy")
    ctypes.memmove(target, source, size)


def _copy_between_devices(target, _target_device, source, _source_device, size):
    _copy(target, source, size)


def _fill(target, byte, size):
    count_launch("memset")
    ctypes.memset(target, byte, size)


def _memory_type(address):
    return _UNREGISTERED_MEMORY if memory.device_at(address) is None else _DEVICE_MEMORY


def _pointer_attributes(address):
    return runtime.PointerAttributes(memory.device_at(address) or 0, address, address, _memory_type(address))


RUNTIME = {
    "_ensure_context": _nothing,
    "driverGetVersion": lambda: CUDA_VERSION,
    "runtimeGetVersion": lambda: CUDA_VERSION,
    # Devices. Without peer access, CuPy refuses an array that is not on the current one.
    "getDeviceCount": lambda: memory.DEVICES,
    "getDevice": lambda: memory.current.device,
    "setDevice": _set_device,
    "deviceCanAccessPeer": _zero,
    "deviceGetAttribute": lambda attribute: _ATTRIBUTES.get(attribute, 0),
    "getDeviceProperties": lambda: {"name": b"CPU", "warpSize": WARP_SIZE},
    "deviceSynchronize": _nothing,
    # Memory.
    "malloc": lambda size: memory.allocate(size, memory.current.device),
    "hostAlloc": lambda size: memory.allocate(size, None),
    "free": memory.release,
    "freeHost": memory.release,
    "memcpy": _copy,
    "memcpyAsync": _copy,
    "memcpyPeer": _copy_between_devices,
    "memcpyPeerAsync": _copy_between_devices,
    "memset": _fill,
    "memsetAsync": _fill,
    "pointerGetMemoryType": _memory_type,
    "pointerGetAttributes": _pointer_attributes,
    # Streams and events. Work is done as soon as it is queued, so there is never anything to wait for.
    "streamCreateWithPriority": _new_handle,
    "streamIsCapturing": _zero,
    "streamWaitEvent": _nothing,
    "streamSynchronize": _nothing,
    "streamDestroy": _nothing,
    "eventCreateWithFlags": _new_handle,
    "eventRecord": _nothing,
    "eventQuery": _zero,
    "eventSynchronize": _nothing,
    "eventDestroy": _nothing,
}

# A module holds one kernel, and both are known by the kernel's number.
DRIVER = {
    "moduleLoadData": lambda image: int(image),
    "moduleGetFunction": lambda module: module,
    "moduleUnload": _nothing,
    "launchKernel": kernels.launch,
}

_C_TYPES = {
    "PyObject *": ctypes.py_object,
    "int": ctypes.c_int,
    "unsigned int": ctypes.c_uint,
    "size_t": ctypes.c_size_t,
    "intptr_t": ctypes.c_ssize_t,
}


def _c_prototype(capsule):
    """The ctypes prototype of a function that Cython exports. The capsule's name is its C signature."""
    get_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))
    signature = get_name(capsule).decode().replace(" __pyx_skip_dispatch", "")
    signature = re.sub(r"struct \w+ \*__pyx_optional_args", "intptr_t", signature)
    result, arguments = re.fullmatch(r"(.*?) ?\((.*)\)", signature).groups()
    argument_types = [_C_TYPES[name] for name in arguments.split(", ") if name != "void"]
    return ctypes.PYFUNCTYPE(_C_TYPES.get(result, ctypes.py_object), *argument_types)


def _replace(module, name, function):
    """Replace a wrapper for Python's callers, and for the Cython modules that will import its C pointer."""
    wanted = function.__code__.co_argcount

    def replacement(*arguments):
        return function(*arguments[:wanted])

    setattr(module, name, replacement)
    capsule = module.__pyx_capi__[name]
    callback = _c_prototype(capsule)(replacement)
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(callback))  # CuPy frees memory until the process ends
    ctypes.pythonapi.PyCapsule_SetPointer(ctypes.py_object(capsule), callback)


def install():
    for name, function in RUNTIME.items():
        _replace(runtime, name, function)
    runtime.memGetInfo = lambda: (DEVICE_BYTES, DEVICE_BYTES)
    for name, function in DRIVER.items():
        _replace(driver, name, function)


def limit_memory():
    """Give each device a size, past which CuPy's pool raises its own OutOfMemoryError."""
    import cupy

    for index in range(memory.DEVICES):
        with cupy.cuda.Device(index):
            cupy.get_default_memory_pool().set_limit(DEVICE_BYTES)
