"""TensorRT and the CUDA runtime, imitated on the CPU.

Nothing on a stream happens until it is waited for, so a runner that reads too early, or reuses a
buffer too soon, gets wrong results here as it would on a GPU.
"""

import ctypes
from types import SimpleNamespace

import numpy as np
import tensorrt_rtx as real
from cuda.bindings import runtime as real_cuda

from foveate_engines.onnx_runtime import open_session
from foveate_engines.trt.cuda import host_array

OK = real_cuda.cudaError_t.cudaSuccess
TYPES = {"tensor(uint8)": real.uint8, "tensor(float)": real.float32, "tensor(int32)": real.int32}


class Cuda:
    cudaMemcpyKind = real_cuda.cudaMemcpyKind
    cudaStreamCaptureMode = real_cuda.cudaStreamCaptureMode
    cudaStreamNonBlocking = real_cuda.cudaStreamNonBlocking

    def __init__(self):
        self.memory, self.queue, self.capture = {}, [], None
        self.can_capture, self.allocations, self.graph_launches = True, 0, 0

    def __getattr__(self, name):
        assert hasattr(real_cuda, name), name
        return lambda *_: (OK, 0)

    def _submit(self, work):
        (self.queue if self.capture is None else self.capture).append(work)

    def cudaGetDeviceProperties(self, device):
        return OK, SimpleNamespace(name=b"Orin\0\0", major=8, minor=7)

    def cudaMalloc(self, size):
        block = ctypes.create_string_buffer(size)
        self.memory[ctypes.addressof(block)] = block
        self.allocations += 1
        return OK, ctypes.addressof(block)

    def cudaFree(self, address):
        del self.memory[address]
        return (OK,)

    cudaMallocHost, cudaFreeHost = cudaMalloc, cudaFree

    def cudaMemcpyAsync(self, target, source, size, kind, stream):
        assert size <= len(self.memory[target])
        self._submit(lambda: ctypes.memmove(target, source, size))
        return (OK,)

    def cudaEventCreate(self):
        return OK, lambda: None

    def cudaEventRecord(self, event, stream):
        self._submit(event)
        return (OK,)

    def cudaEventSynchronize(self, event):
        while event in self.queue:
            self.queue.pop(0)()
        return (OK,)

    def cudaStreamSynchronize(self, stream):
        while self.queue:
            self.queue.pop(0)()
        return (OK,)

    def cudaStreamBeginCapture(self, stream, mode):
        self.capture = []
        return (OK,)

    def cudaStreamEndCapture(self, stream):
        graph, self.capture = self.capture, None
        return (
            OK if self.can_capture else real_cuda.cudaError_t.cudaErrorStreamCaptureInvalidated,
            graph,
        )

    def cudaGraphInstantiate(self, graph, flags):
        return OK, graph

    def cudaGraphLaunch(self, graph, stream):
        self.queue += graph
        self.graph_launches += 1
        return (OK,)


def specced(model):
    """Check that a stand-in has no name that the real class lacks."""

    def check(stand_in):
        assert {name for name in vars(stand_in) if name[0] != "_"} <= set(dir(model))
        return stand_in

    return check


def tensorrt(cuda, largest):
    """A module whose plans are ONNX files, with a profile up to `largest`."""

    @specced(real.IExecutionContext)
    class Context:
        def __init__(self, session):
            self._session, self._addresses, self._scratch = session, {}, None

        def set_input_shape(self, name, shape):
            results = self._session.run(None, {name: np.zeros(shape, np.uint8)})
            names = [output.name for output in self._session.get_outputs()]
            self._like = {name: np.zeros(shape, np.uint8)} | dict(zip(names, results, strict=True))
            return all(side <= limit for side, limit in zip(shape, largest, strict=True))

        def get_tensor_shape(self, name):
            return real.Dims(self._like[name].shape)

        def set_device_memory(self, address, size):
            self._scratch = cuda.memory[address]

        def set_tensor_address(self, name, address):
            self._addresses[name] = address
            return self._like[name].nbytes <= len(cuda.memory[address])

        def execute_async_v3(self, stream):
            image, *outputs = (
                host_array(self._addresses[n], a.shape, a.dtype) for n, a in self._like.items()
            )

            def work():
                for target, values in zip(
                    outputs, self._session.run(None, {"image": image}), strict=True
                ):
                    target[:] = values

            cuda._submit(work)
            return self._scratch is not None

    @specced(real.ICudaEngine)
    class Engine:
        device_memory_size_v2 = 64
        num_io_tensors = property(lambda self: len(self._tensors))

        def __init__(self, plan):
            self._session = open_session(plan)
            self._tensors = {
                t.name: t for t in self._session.get_inputs() + self._session.get_outputs()
            }

        def get_tensor_name(self, index):
            return list(self._tensors)[index]

        def get_tensor_dtype(self, name):
            return TYPES[self._tensors[name].type]

        def get_tensor_profile_shape(self, name, profile):
            return [real.Dims(largest)] * 3

        def create_execution_context(self, strategy):
            assert strategy == real.ExecutionContextAllocationStrategy.USER_MANAGED
            return Context(self._session)

    @specced(real.Runtime)
    class Runtime:
        def __init__(self, logger):
            assert isinstance(logger, real.ILogger)

        def deserialize_cuda_engine(self, plan):
            return Engine(plan)

    return SimpleNamespace(
        **vars(real) | {"Runtime": Runtime, "__name__": "tensorrt", "__version__": "10.3.0"}
    )
