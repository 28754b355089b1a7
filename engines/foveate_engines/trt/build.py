"""From an exported ONNX file to a plan, through Polygraphy."""

import hashlib
import logging
from collections.abc import Callable
from pathlib import Path
from typing import Any

from foveate_engines.card import Card, read_card
from foveate_engines.engine import INPUT_NAME
from foveate_engines.errors import FoveateError, first_line, require_extra
from foveate_engines.files import cache_folder, check_output, sha256_of, write_atomically
from foveate_engines.trt import cuda, library
from foveate_engines.trt.record import BuildOptions, Record, read_plan, record_path, write_plan

MAX_UPSCALE_SIDE = 1280
logger = logging.getLogger("foveate")
Progress = Callable[[int, int], None]


def build_engine(
    model: Path, output: Path, options: BuildOptions | None = None, progress: Progress | None = None
) -> Record:
    """Build for this machine. Nothing is written until the plan is complete."""
    options, card = options or BuildOptions(), read_card(model)
    check_output(output, [model])
    check_output(record_path(output), [model])
    source = model.read_bytes()
    plan = _build_plan(source, card, options, progress, model)
    record = Record(
        card=card,
        onnx_name=model.name,
        onnx_sha256=hashlib.sha256(source).hexdigest(),
        plan_sha256=hashlib.sha256(plan).hexdigest(),
        tensorrt=library.version(),
        gpu=cuda.gpu_name(),
        options=options,
    )
    write_plan(output, plan, record)
    return record


def cached_engine(model: Path) -> Path:
    """The plan for this file, TensorRT and GPU, built on first use."""
    path = _cache_file(f"{sha256_of(model)} {BuildOptions()}", ".engine")
    try:
        read_plan(path)
    except (FoveateError, OSError):
        logger.info(f"Building a TensorRT engine for {model.name}, once. This can take minutes.")
        build_engine(model, path)
    return path


def _cache_file(subject: str, suffix: str) -> Path:
    key = hashlib.sha256(f"{subject} {library.version()} {cuda.gpu_name()}".encode()).hexdigest()
    return cache_folder() / "engines" / f"{key[:24]}{suffix}"


def _build_plan(
    source: bytes, card: Card, options: BuildOptions, progress: Progress | None, origin: Path
) -> bytes:
    trt, polygraphy, log = library.tensorrt(), _polygraphy(), library.error_log()
    flags = trt.NetworkDefinitionCreationFlag
    typed = hasattr(flags, "STRONGLY_TYPED")
    if cuda.gpu_name() is None and not library.version().startswith("RTX"):
        raise FoveateError(
            "TensorRT builds on the GPU that will run the engine, and none was found. Run: foveate doctor"
        )
    builder = trt.Builder(log)
    network = builder.create_network(
        1 << int(flags.STRONGLY_TYPED if typed else flags.EXPLICIT_BATCH)
    )
    parser = trt.OnnxParser(network, log)
    if not parser.parse(source):
        raise FoveateError(f"TensorRT cannot read {origin}: {parser.get_error(0).desc()}")
    timings = _cache_file("timings", ".cache")
    try:
        config = polygraphy.CreateConfig(
            profiles=[polygraphy.Profile().add(INPUT_NAME, *_shapes(card, options))],
            memory_pool_limits={trt.MemoryPoolType.WORKSPACE: options.workspace_mb << 20},
        )(builder, network)
        known = config.create_timing_cache(timings.read_bytes() if timings.exists() else b"")
        if known is not None:
            config.set_timing_cache(known, ignore_mismatch=False)
        if not typed:
            _configure_untyped(trt, network, config, card)
        if progress and hasattr(trt, "IProgressMonitor"):
            config.progress_monitor = monitor = _monitor(trt, progress)  # noqa: F841  keeps it alive
        plan = bytes(polygraphy.engine_bytes_from_network((builder, network, parser), config))
    except Exception as error:  # Polygraphy's and TensorRT's share no base class
        raise FoveateError(
            f"TensorRT cannot build {origin}: {log.cause() if log.errors else first_line(error)}. "
            "If memory ran out, lower --max-batch or change --workspace."
        ) from error
    if (learned := config.get_timing_cache()) is not None:
        write_atomically(timings, bytes(learned.serialize()))
    return plan


def _polygraphy() -> Any:
    require_extra("tensorrt", "polygraphy")
    import polygraphy.config

    polygraphy.config.USE_TENSORRT_RTX = library.version().startswith("RTX")
    from polygraphy.backend import trt
    from polygraphy.logger import G_LOGGER

    G_LOGGER.module_severity = G_LOGGER.CRITICAL + 1
    return trt


def _shapes(card: Card, options: BuildOptions) -> list[tuple[int, ...]]:
    """The least, usual and largest input."""
    if card.task == "upscale":
        return [(1, side, side, 3) for side in (1, 320, MAX_UPSCALE_SIDE)]
    usual = 1 if card.task == "foreground" else (options.max_batch + 1) // 2
    return [(batch, *card.size_hw, 3) for batch in (1, usual, options.max_batch)]


def _configure_untyped(trt: Any, network: Any, config: Any, card: Card) -> None:
    """TensorRT 8.6 takes precision from flags, and would also run box arithmetic in FP16."""
    config.set_preview_feature(trt.PreviewFeature.PROFILE_SHARING_0806, True)
    if card.precision == "fp32":
        return
    config.set_flag(trt.BuilderFlag.FP16)
    config.set_flag(trt.BuilderFlag.PREFER_PRECISION_CONSTRAINTS)
    if card.precision == "int8":
        config.set_flag(trt.BuilderFlag.INT8)
    kinds = trt.LayerType
    free = (
        kinds.CONSTANT,
        kinds.CAST,
        kinds.IDENTITY,
        kinds.QUANTIZE,
        kinds.DEQUANTIZE,
        kinds.CONVOLUTION,
    )
    for layer in map(network.get_layer, range(network.num_layers)):
        if layer.type not in free and layer.get_output(0).dtype == trt.float32:
            layer.precision = trt.float32
            layer.set_output_type(0, trt.float32)


def _monitor(trt: Any, progress: Progress) -> Any:
    class Monitor(trt.IProgressMonitor):  # type: ignore[misc]
        def __init__(self) -> None:
            trt.IProgressMonitor.__init__(self)
            self.steps: dict[str, int] = {}

        def phase_start(self, name: str, parent: str | None, steps: int) -> None:
            self.steps[name] = steps

        def step_complete(self, name: str, step: int) -> bool:
            # The phase with the most steps, the timing of kernels, takes most of the time.
            if self.steps[name] == max(self.steps.values()):
                progress(step + 1, self.steps[name])
            return True

        def phase_finish(self, name: str) -> None:
            del self.steps[name]

    return Monitor()
