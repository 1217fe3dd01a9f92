"""Calls a model that `meshc build --emit library` has compiled, with NumPy arrays."""

import ctypes
import os
import queue
import threading
import weakref
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from ctypes import POINTER, byref, c_char_p, c_double, c_float, c_int32, c_int64, c_uint64, c_void_p
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

__all__ = ["Continuation", "Error", "Model", "TensorType"]

PathName = str | os.PathLike[str]

_DTYPES = [np.dtype(np.float32), np.dtype(np.int32), np.dtype(np.int64)]
_libraries: dict[tuple[int, int], ctypes.CDLL] = {}


class Error(Exception):
    """Its text names the cause and the remedy."""


class TensorType(NamedTuple):
    dtype: np.dtype[Any]
    shape: tuple[int, ...]  # A first size of -1 stands for any number of rows.


@dataclass
class Continuation:
    ids: list[int] = field(default_factory=list)
    logprob: float = 0


class _Tensor(ctypes.Structure):
    _fields_ = (
        ("name", c_char_p),
        ("type", ctypes.c_int),
        ("rank", c_int32),
        ("shape", POINTER(c_int64)),
        ("data", c_void_p),
    )


class _Prompt(ctypes.Structure):
    _fields_ = (("ids", c_void_p), ("length", c_int64))


class _Decoding(ctypes.Structure):
    _fields_ = (
        ("do_sample", c_int32),
        ("max_new_tokens", c_int64),
        ("top_k", c_int64),
        ("temperature", c_double),
        ("top_p", c_double),
        ("repetition_penalty", c_double),
        ("length_penalty", c_double),
        ("seed", c_uint64),
        ("stop_ids", c_void_p),
        ("stop_id_count", c_int64),
    )


class _Token(ctypes.Structure):
    _fields_ = (("row", c_int64), ("id", c_int32), ("logprob", c_float), ("is_last", c_int32))


_Callback = ctypes.CFUNCTYPE(ctypes.c_int, POINTER(_Token), c_void_p)


def _as_array(values: ArrayLike) -> NDArray[Any]:
    array = np.asarray(values)
    if array.dtype.kind not in "biuf":
        raise Error(f"an array must hold numbers, not {array.dtype}; tokenize any text first")
    return np.require(array, np.float32 if array.dtype.kind == "f" else np.int64, ["C", "A"])


def _as_ids(values: ArrayLike, subject: str) -> NDArray[np.int32]:
    array = _as_array(values)
    is_whole = array.size == 0 or (array.dtype.kind == "i" and np.abs(array).max() < 2**31)
    if array.ndim != 1 or not is_whole:
        raise Error(f"{subject} must be a flat list of ids")
    return array.astype(np.int32)


def _as_tensors(arrays: dict[str, NDArray[Any]]) -> tuple[Any, int]:
    tensors = (
        _Tensor(
            name.encode(),
            _DTYPES.index(array.dtype),
            array.ndim,
            (c_int64 * array.ndim)(*array.shape),
            array.ctypes.data,
        )
        for name, array in arrays.items()
    )
    return (_Tensor * len(arrays))(*tensors), len(arrays)


def _load(path: PathName) -> ctypes.CDLL:
    """The loader knows a library by its name, and would miss that it has been built again."""
    status = Path(path).stat()
    file = status.st_dev, status.st_ino
    if file not in _libraries:
        library = ctypes.CDLL(f"/proc/self/fd/{os.open(path, os.O_RDONLY)}")
        library.meshc_library_error.restype = c_char_p
        _libraries[file] = library
    return _libraries[file]


class Model:
    """`weights` and `adapter` are folders, as for --init and --adapter."""

    def __init__(
        self,
        library: PathName,
        weights: PathName,
        adapter: PathName | None = None,
        threads: int = 0,
    ) -> None:
        try:
            self._library = _load(library)
        except (OSError, AttributeError) as error:
            raise Error(f"cannot load {library} as a library of meshc's: {error}") from None
        self._model = c_void_p()
        folders = (None if path is None else os.fsencode(path) for path in (weights, adapter))
        self._check(self._library.meshc_library_open(*folders, threads, byref(self._model)))
        self._close = weakref.finalize(self, self._library.meshc_library_close, self._model)
        self.inputs, self.outputs = self._list("inputs"), self._list("outputs")

    def close(self) -> None:
        self._close()

    def __enter__(self) -> "Model":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def predict(
        self, outputs: Sequence[str] | None = None, /, **inputs: ArrayLike
    ) -> dict[str, NDArray[Any]]:
        """The `outputs` that are listed, or else all, for any number of rows."""
        if not isinstance(outputs, list | tuple | None):
            raise TypeError("predict() takes a list of outputs, and the inputs as keywords")
        given = {name: _as_array(values) for name, values in inputs.items()}
        rows = 0
        for name, array in given.items():
            if name in self.inputs and self.inputs[name].dtype == np.float32:
                given[name] = array.astype(np.float32, copy=False)
            if name in self.inputs and self.inputs[name].shape[:1] == (-1,) and array.ndim > 0:
                rows = len(array)
        results = {}
        for name in self.outputs if outputs is None else outputs:
            dtype, shape = self.outputs.get(name, (np.float32, ()))
            results[name] = np.empty((rows, *shape[1:]), dtype)
        self._call("predict", *_as_tensors(given), *_as_tensors(results))
        return results

    def generate(
        self,
        prompts: Sequence[ArrayLike],
        on_token: Callable[[int, int], object] | None = None,
        *,
        stop_ids: ArrayLike | None = None,
        **settings: float,
    ) -> list[Continuation]:
        """`on_token` gets a prompt's number and each new id. The `settings` are max_new_tokens,
        temperature, top_k, top_p, repetition_penalty, length_penalty and seed."""
        decoding = _Decoding()
        self._call("default_decoding", byref(decoding))
        decoding.do_sample |= bool(settings.keys() & {"temperature", "top_k", "top_p"})
        for name, value in settings.items():
            if name not in [entry[0] for entry in _Decoding._fields_[:-2]]:
                raise TypeError(f"generate() has no setting '{name}'")
            setattr(decoding, name, value)
        if stop_ids is not None:
            stops = _as_ids(stop_ids, "stop_ids")
            decoding.stop_ids, decoding.stop_id_count = stops.ctypes.data, len(stops)
        arrays = [_as_ids(ids, f"prompt {row}") for row, ids in enumerate(prompts)]
        results = [Continuation() for _ in arrays]
        with closing(self._tokens(arrays, decoding)) as tokens:
            for token in tokens:
                results[token.row].ids.append(token.id)
                results[token.row].logprob += token.logprob
                if on_token is not None:
                    on_token(token.row, token.id)
        return results

    def _tokens(
        self, prompts: list[NDArray[np.int32]], decoding: _Decoding
    ) -> Generator[_Token, None, None]:
        """Another thread generates, because ctypes drops what a callback raises, even Ctrl-C."""
        tokens: queue.SimpleQueue[_Token | None] = queue.SimpleQueue()
        is_unwanted = threading.Event()

        def take(token: Any, _: object) -> bool:
            tokens.put(_Token.from_buffer_copy(token.contents))
            return is_unwanted.is_set()

        rows = (_Prompt * len(prompts))(*(_Prompt(ids.ctypes.data, len(ids)) for ids in prompts))
        arguments = rows, c_int64(len(rows)), byref(decoding), _Callback(take), None
        with ThreadPoolExecutor(1) as pool:
            try:
                call = pool.submit(self._call, "generate", *arguments)
                call.add_done_callback(lambda _: tokens.put(None))
                while (token := tokens.get()) is not None:
                    yield token
            finally:
                is_unwanted.set()
        call.result()

    def _call(self, function: str, *arguments: object) -> None:
        if not self._close.alive:
            raise Error("the model is closed")
        self._check(getattr(self._library, f"meshc_library_{function}")(self._model, *arguments))

    def _check(self, status: int) -> None:
        if status != 0:
            raise Error(os.fsdecode(self._library.meshc_library_error()))

    def _list(self, function: str) -> dict[str, TensorType]:
        tensors, count = POINTER(_Tensor)(), c_int32()
        self._call(function, byref(tensors), byref(count))
        return {
            tensor.name.decode(): TensorType(_DTYPES[tensor.type], (*tensor.shape[: tensor.rank],))
            for tensor in tensors[: count.value]
        }
