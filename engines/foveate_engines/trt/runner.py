"""Running a plan: buffers allocated once, one stream, and a CUDA graph for each input shape."""

import math
import threading
import weakref
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from foveate_engines.engine import INPUT_NAME, Outputs, check_batch, checked_outputs, joined
from foveate_engines.errors import FoveateError
from foveate_engines.trt import cuda, library
from foveate_engines.trt.record import read_plan

Shape = tuple[int, ...]
_MAX_SHAPES = 32


class _Staging(NamedTuple):
    """Pinned memory for each tensor, and the event that says the GPU is done with it."""

    addresses: dict[str, int]
    done: Any


class _Launch(NamedTuple):
    """An execution context bound to one input shape, and its graph if capture worked."""

    context: Any
    shapes: dict[str, Shape]
    graph: Any


class TensorRTEngine:
    """Takes numpy arrays, and GPU arrays that have `__cuda_array_interface__`."""

    backend = "tensorrt"

    def __init__(self, path: Path) -> None:
        plan, record = read_plan(path)
        self.card, self._trt, self._log = record.card, library.tensorrt(), library.error_log()
        self.sha256 = record.onnx_sha256
        self._runtime = self._trt.Runtime(self._log)
        self._engine = self._runtime.deserialize_cuda_engine(plan)
        if self._engine is None:
            raise FoveateError(f"{path} does not load: {self._log.cause()}. {record.rebuild}")
        self._lock, self._resources = threading.Lock(), ExitStack()
        self.close = weakref.finalize(self, _release, self._resources)
        self._gpu = cuda.call("cudaGetDevice")
        flag = cuda.runtime().cudaStreamNonBlocking
        self._stream = self._own("cudaStreamCreateWithFlags", "cudaStreamDestroy", flag)
        names = map(self._engine.get_tensor_name, range(self._engine.num_io_tensors))
        self._types = {name: self._type_of(name) for name in names}
        self._largest: Shape = tuple(self._engine.get_tensor_profile_shape(INPUT_NAME, 0)[2])
        self._allocate()

    def run(self, images: Any) -> Outputs:
        """While the GPU works on one batch, the host fills the next and empties the last."""
        shape, address = self._checked(images)
        step, parts, waiting = self._largest[0], [], []
        with self._lock:
            cuda.call("cudaSetDevice", self._gpu)
            for turn, start in enumerate(range(0, shape[0], step)):
                launch = self._launch_for((min(step, shape[0] - start), *shape[1:]))
                staging = self._stagings[turn % 2]
                if address is None:
                    self._view(staging, launch, INPUT_NAME)[:] = images[start : start + step]
                offset = start * math.prod(shape[1:])
                self._enqueue(
                    launch, staging, address + offset if address else staging.addresses[INPUT_NAME]
                )
                waiting.append((staging, launch))
                if len(waiting) == 2:
                    parts.append(self._collect(*waiting.pop(0)))
            parts.append(self._collect(*waiting.pop()))
        return checked_outputs(joined(parts), self.card)

    def _checked(self, images: Any) -> tuple[Shape, int | None]:
        """The batch's shape, and its address if it is on the GPU."""
        if not self.close.alive:
            raise FoveateError("This engine has been closed.")
        on_gpu = getattr(images, "__cuda_array_interface__", None)
        shape = tuple(on_gpu["shape"] if on_gpu else images.shape)
        check_batch(shape, np.dtype(on_gpu["typestr"] if on_gpu else images.dtype), self.card)
        if shape[1] > self._largest[1] or shape[2] > self._largest[2]:
            raise FoveateError(
                f"images: the engine takes up to {self._largest[1:3]}, got {shape[1:3]}"
            )
        if not on_gpu:
            return shape, None
        packed = tuple(math.prod(shape[axis + 1 :]) for axis in range(4))
        if tuple(on_gpu.get("strides") or packed) != packed:
            raise FoveateError("images: an array on the GPU must be contiguous")
        cuda.call("cudaDeviceSynchronize")  # not every producer names the stream that fills it
        return shape, on_gpu["data"][0]

    def _type_of(self, name: str) -> np.dtype[Any]:
        trt = self._trt
        types = {trt.uint8: np.uint8, trt.int32: np.int32, trt.float32: np.float32}
        return np.dtype(types[self._engine.get_tensor_dtype(name)])

    def _own(self, create: str, destroy: str, *arguments: Any) -> Any:
        handle = cuda.call(create, *arguments)
        self._resources.callback(cuda.call, destroy, handle)
        return handle

    def _allocate(self) -> None:
        """Tensors for the largest shape, and activation memory that all contexts share."""
        shapes = self._context_for(self._largest)[1]
        sizes = {
            name: math.prod(shapes[name]) * kind.itemsize for name, kind in self._types.items()
        }
        engine = self._engine
        self._scratch_bytes = (
            engine.device_memory_size_v2
            if hasattr(engine, "device_memory_size_v2")
            else engine.device_memory_size
        )
        self._scratch = self._own("cudaMalloc", "cudaFree", max(self._scratch_bytes, 1))
        self._device = {
            name: self._own("cudaMalloc", "cudaFree", size) for name, size in sizes.items()
        }
        self._stagings = [
            _Staging(
                {
                    name: self._own("cudaMallocHost", "cudaFreeHost", size)
                    for name, size in sizes.items()
                },
                self._own("cudaEventCreate", "cudaEventDestroy"),
            )
            for _ in range(2)
        ]
        self._launches: dict[Shape, _Launch] = {}
        self._resources.callback(_forget, self._launches)

    def _context_for(self, shape: Shape) -> tuple[Any, dict[str, Shape]]:
        if hasattr(self._trt, "ExecutionContextAllocationStrategy"):
            strategy = self._trt.ExecutionContextAllocationStrategy.USER_MANAGED
            context = self._engine.create_execution_context(strategy)
        else:
            context = self._engine.create_execution_context_without_device_memory()
        self._require(context is not None and context.set_input_shape(INPUT_NAME, shape))
        return context, {name: tuple(context.get_tensor_shape(name)) for name in self._types}

    def _launch_for(self, shape: Shape) -> _Launch:
        if shape not in self._launches:
            if len(self._launches) == _MAX_SHAPES:
                cuda.call("cudaStreamSynchronize", self._stream)
                _forget(self._launches)
            context, shapes = self._context_for(shape)
            if hasattr(context, "set_device_memory"):
                context.set_device_memory(self._scratch, self._scratch_bytes)
            else:
                context.device_memory = self._scratch
            for name, address in self._device.items():
                self._require(context.set_tensor_address(name, address))
            self._launches[shape] = _Launch(context, shapes, self._captured(context))
        return self._launches[shape]

    def _captured(self, context: Any) -> Any:
        """A graph of one enqueue, or None for a plan that cannot be captured."""
        # The first enqueue at a shape does set-up work that capture forbids.
        self._require(context.execute_async_v3(int(self._stream)))
        mode = cuda.runtime().cudaStreamCaptureMode.cudaStreamCaptureModeThreadLocal
        cuda.call("cudaStreamBeginCapture", self._stream, mode)
        enqueued = context.execute_async_v3(int(self._stream))
        with suppress(FoveateError), ExitStack() as captured:
            graph = cuda.call("cudaStreamEndCapture", self._stream)
            captured.callback(cuda.call, "cudaGraphDestroy", graph)
            return cuda.call("cudaGraphInstantiate", graph, 0) if enqueued else None
        return None

    def _enqueue(self, launch: _Launch, staging: _Staging, source: int) -> None:
        def copy(target: int, origin: int, name: str) -> None:
            size = math.prod(launch.shapes[name]) * self._types[name].itemsize
            kind = cuda.runtime().cudaMemcpyKind.cudaMemcpyDefault
            cuda.call("cudaMemcpyAsync", target, origin, size, kind, self._stream)

        copy(self._device[INPUT_NAME], source, INPUT_NAME)
        if launch.graph is not None:
            cuda.call("cudaGraphLaunch", launch.graph, self._stream)
        else:
            self._require(launch.context.execute_async_v3(int(self._stream)))
        for name in self._types.keys() - {INPUT_NAME}:
            copy(staging.addresses[name], self._device[name], name)
        cuda.call("cudaEventRecord", staging.done, self._stream)

    def _collect(self, staging: _Staging, launch: _Launch) -> Outputs:
        cuda.call("cudaEventSynchronize", staging.done)
        return {n: self._view(staging, launch, n).copy() for n in self._types if n != INPUT_NAME}

    def _view(self, staging: _Staging, launch: _Launch, name: str) -> Any:
        return cuda.host_array(staging.addresses[name], launch.shapes[name], self._types[name])

    def _require(self, worked: bool) -> None:
        if not worked:
            raise FoveateError(f"TensorRT failed to run {self.card.name}: {self._log.cause()}")


def _forget(launches: dict[Shape, _Launch]) -> None:
    for launch in launches.values():
        if launch.graph is not None:
            cuda.call("cudaGraphExecDestroy", launch.graph)
    launches.clear()


def _release(resources: ExitStack) -> None:
    with suppress(FoveateError):  # at exit, CUDA may have shut down first
        resources.close()
