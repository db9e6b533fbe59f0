"""Pickles and torch files, opened into NumPy without torch and without running anything that they name."""

import io
import math
import pickle
import pickletools
import zipfile
from collections import OrderedDict
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import IO, Any, BinaryIO, cast

import numpy as np

from cbm_audit.core.errors import InputError, reading

MAX_BYTES = 32 * 2**30
MAX_PICKLE_BYTES = 2**30
_STORAGES = {
    "DoubleStorage": "<f8",
    "FloatStorage": "<f4",
    "HalfStorage": "<f2",
    "BFloat16Storage": "bfloat16",
    "LongStorage": "<i8",
    "IntStorage": "<i4",
    "ShortStorage": "<i2",
    "CharStorage": "i1",
    "ByteStorage": "u1",
    "BoolStorage": "?",
}
_PCBM_MODULE, _PCBM_CLASSES = "models.pcbm_utils", ("PosthocLinearCBM", "PosthocHybridCBM")
_MODULES = {*((_PCBM_MODULE, name) for name in _PCBM_CLASSES), ("torch.nn.modules.linear", "Linear")}
_LEGACY_TORCH_MAGIC = b"\x80\x02\x8a\nl\xfc\x9cF\xf9 j\xa8P\x19."


class Inert:
    """Stands in for an allowed class: it keeps its state and has no behaviour."""

    state: Any = None

    def __init__(self, *arguments: Any) -> None:
        self.arguments = arguments

    def __setstate__(self, state: Any) -> None:
        self.state = state


class _Dtype(Inert):
    def resolve(self) -> np.dtype:
        dtype = np.dtype(str(self.arguments[0]))
        if dtype.kind not in "biufSU":
            raise ValueError(f"it holds an array of {dtype}")
        return dtype.newbyteorder(">") if self.state and self.state[1] == ">" else dtype


class _Array(Inert):
    @property
    def holds_objects(self) -> bool:
        return isinstance(self.state[4], list)

    def resolve(self) -> np.ndarray:
        _, shape, dtype, fortran, data = self.state
        return _from_buffer(data, dtype, shape, "F" if fortran else "C")


class _Storage:
    """A torch buffer. The old format sends its bytes after the pickle, so tensors are built last."""

    def __init__(self, dtype: str) -> None:
        self.dtype, self.data = dtype, b""

    @cached_property
    def values(self) -> np.ndarray:
        """Converted once, since many tensors may be views of it."""
        return from_bfloat16(self.data) if self.dtype == "bfloat16" else np.frombuffer(self.data, self.dtype)


class _Tensor(Inert):
    def resolve(self) -> np.ndarray:
        storage, offset, shape, strides = self.arguments[:4]
        flat = storage.values
        if math.prod(shape) > max(flat.size, 2**20):
            raise ValueError("a tensor is larger than its data")
        # The constructor checks that the strides stay inside the buffer.
        steps = [stride * flat.itemsize for stride in strides]
        return np.ndarray(shape, flat.dtype, flat, offset * flat.itemsize, steps)


def from_bfloat16(data: bytes) -> np.ndarray:
    return (np.frombuffer(data, "<u2").astype(np.uint32) << 16).view(np.float32)


def _from_buffer(data: bytes | str, dtype: _Dtype, shape: tuple[int, ...], order: Any = "C") -> np.ndarray:
    content = data.encode("latin1") if isinstance(data, str) else data
    return np.frombuffer(content, dtype.resolve()).reshape(shape, order=order)


def _reconstructed(kind: Any, *base_and_state: Any) -> Inert:
    """Stand in for the way in which protocols 0 and 1 make an object."""
    if not (isinstance(kind, type) and issubclass(kind, Inert)):
        raise ValueError("it rebuilds something that isn't an object")
    return kind()


def _stand_ins() -> dict[tuple[str, str], Any]:
    """Made anew for each file, since a pickle can set attributes on whatever it is handed."""

    def fresh(base: type) -> type:
        return type(base.__name__, (base,), {})

    allowed: dict[tuple[str, str], Any] = {
        ("collections", "OrderedDict"): OrderedDict,
        ("builtins", "set"): set,
        ("__builtin__", "set"): set,
        ("__builtin__", "object"): None,
        ("copy_reg", "_reconstructor"): _reconstructed,
        ("_codecs", "encode"): lambda text, encoding: str.encode(text, "latin1"),
        ("numpy", "dtype"): fresh(_Dtype),
        ("numpy", "ndarray"): None,
        ("torch", "device"): fresh(Inert),
        ("tensorflow.contrib.training.python.training.hparam", "HParams"): fresh(Inert),  # in TCAV's older files
        ("torch", "Size"): tuple,
        ("torch._utils", "_rebuild_tensor_v2"): fresh(_Tensor),
        ("torch._utils", "_rebuild_parameter"): lambda tensor, *rest: tensor,
        ("torch.storage", "_load_from_bytes"): lambda data: _load_legacy(io.BytesIO(data), "a tensor inside it"),
    }
    for core in ("numpy.core", "numpy._core"):
        allowed[f"{core}.multiarray", "_reconstruct"] = fresh(_Array)
        allowed[f"{core}.multiarray", "scalar"] = lambda dtype, data: _from_buffer(data, dtype, ()).item()
        allowed[f"{core}.numeric", "_frombuffer"] = lambda *arguments: _from_buffer(*arguments)
    allowed |= {name: fresh(Inert) for name in _MODULES}
    return allowed | {(module, name): dtype for name, dtype in _STORAGES.items() for module in ("torch", "torch.cuda")}


class _Unpickler(pickle.Unpickler):
    def __init__(self, file: BinaryIO, origin: object, fetch: Callable[[str], bytes] | None = None) -> None:
        super().__init__(file, encoding="latin1")  # Python 2 wrote bytes as str
        self.origin, self.fetch, self.allowed = origin, fetch, _stand_ins()
        self.storages: dict[str, _Storage] = {}

    def find_class(self, module: str, name: str) -> Any:
        module = _PCBM_MODULE if name in _PCBM_CLASSES else module  # forks move the file, and a stand-in runs nothing
        if (module, name) not in self.allowed:
            raise InputError(
                f"{self.origin}: refused, because it names {module}.{name}, which is not on the list of allowed "
                "classes. Nothing was run. Save the plain arrays (.npz or .safetensors) and give those."
            )
        return self.allowed[module, name]

    def persistent_load(self, saved: Any) -> _Storage | Any:
        if saved[0] == "module":  # the old format wraps each class with its source text
            return saved[1]
        _, dtype, key = saved[:3]
        if key not in self.storages:
            self.storages[key] = _Storage(dtype)
            if self.fetch:
                self.storages[key].data = self.fetch(key)
        return self.storages[key]


class _WithoutEscapes:
    """A file whose lines have no escaped bytes. Python 2 wrote arrays so, and `pickletools` takes them for ASCII."""

    def __init__(self, file: BinaryIO) -> None:
        self._file, self.read = file, file.read

    def readline(self) -> bytes:
        return self._file.readline().replace(b"\\", b"_")


def _load_one(file: BinaryIO, origin: object, fetch: Callable[[str], bytes] | None = None) -> tuple[Any, _Unpickler]:
    start = file.tell()
    # A dry pass: the real unpickler allocates whatever lengths and memo indices a damaged file claims.
    for count, (opcode, argument, _) in enumerate(pickletools.genops(cast(BinaryIO, _WithoutEscapes(file)))):
        if opcode.name.endswith("PUT") and isinstance(argument, int) and argument > count + 1:
            raise ValueError("a memo index is out of range")
    length = file.tell() - start
    file.seek(start)
    unpickler = _Unpickler(io.BytesIO(file.read(length)), origin, fetch)
    return unpickler.load(), unpickler


def _load_legacy(file: BinaryIO, origin: object) -> Any:
    for _ in ("magic number", "protocol", "system"):
        _load_one(file, origin)
    value, unpickler = _load_one(file, origin)
    for key in _load_one(file, origin)[0]:
        storage = unpickler.storages[key]
        width = 2 if storage.dtype == "bfloat16" else np.dtype(storage.dtype).itemsize
        storage.data = file.read(int.from_bytes(file.read(8), "little") * width)
    return value


def _load_zip(path: Path) -> Any:
    with zipfile.ZipFile(path) as archive:
        check_unpacked_size(archive, path)
        name = next((name for name in archive.namelist() if name.endswith("/data.pkl")), None)
        if name is None or archive.getinfo(name).file_size > MAX_PICKLE_BYTES:
            raise ValueError("it holds no data.pkl of a usable size")
        folder = name.removesuffix("data.pkl")
        return _load_one(io.BytesIO(archive.read(name)), path, lambda key: archive.read(f"{folder}data/{key}"))[0]


def check_unpacked_size(archive: zipfile.ZipFile, path: Path) -> None:
    size = sum(member.file_size for member in archive.infolist())
    if size > MAX_BYTES:
        raise InputError(f"{path}: unpacks to {size / 2**30:.0f} GiB; the limit is 32. Save it as .npy or Zarr.")


def _plain(value: Any, seen: dict[int, Any]) -> Any:
    """Stand-ins become arrays, or dicts of a module's attributes, parameters and children."""
    if id(value) in seen:
        return seen[id(value)]
    result = value
    if isinstance(value, _Array) and value.holds_objects:
        shape, items = value.state[1], _plain(value.state[4], seen)
        result = np.array(items, dtype=object).reshape(*shape, *np.shape(items[0])) if shape else items[0]
    elif isinstance(value, _Tensor | _Array):
        result = value.resolve()
    elif isinstance(value, Inert):
        state = value.state if isinstance(value.state, dict) else {}
        parts = [state, *(state.get(group, {}) for group in ("_parameters", "_buffers", "_modules"))]
        result = {key: _plain(item, seen) for part in parts for key, item in part.items() if key[:1] != "_"}
    elif isinstance(value, dict):
        result = {key: _plain(item, seen) for key, item in dict.items(value)}
    elif isinstance(value, list | tuple):
        result = [_plain(item, seen) for item in value]
    seen[id(value)] = result
    return result


def load_objects(file: IO[bytes], size: int, origin: object) -> Any:
    """What follows the header of a .npy file of Python objects, such as np.save of a dict."""
    if size > MAX_PICKLE_BYTES:
        raise InputError(f"{origin}: is over the 1 GiB limit for plain pickles. Save it as an array of numbers.")
    return _plain(_load_one(io.BytesIO(file.read()), origin)[0], {})


def load_pickle(path: Path) -> Any:
    """Arrays, numbers, text, lists and dicts from a pickle or a `torch.save` file."""
    with reading(path, "a pickle or torch file"):
        with path.open("rb") as file:
            head = file.read(len(_LEGACY_TORCH_MAGIC))
        if head.startswith(b"PK"):
            return _plain(_load_zip(path), {})
        if path.stat().st_size > MAX_PICKLE_BYTES:
            raise InputError(f"{path}: is over the 1 GiB limit for plain pickles. Save it as .npy or .safetensors.")
        content = io.BytesIO(path.read_bytes())
        return _plain(_load_legacy(content, path) if head == _LEGACY_TORCH_MAGIC else _load_one(content, path)[0], {})
