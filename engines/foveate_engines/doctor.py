"""What is installed, and what to do about it."""

import platform
from contextlib import suppress
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path

from foveate_engines.errors import FoveateError
from foveate_engines.load import default_backend
from foveate_engines.trt import cuda, library

_PACKAGES = (
    "foveate numpy onnxruntime onnxruntime-gpu cuda-bindings polygraphy torch onnx paho-mqtt ray"
)
_JETSON_RELEASE = Path("/etc/nv_tegra_release")


@dataclass(frozen=True)
class Diagnosis:
    found: dict[str, str | None]
    advice: list[str]


def diagnose() -> Diagnosis:
    import cv2

    found: dict[str, str | None] = {"python": f"{platform.python_version()} ({platform.machine()})"}
    found |= {package: _version_of(package) for package in _PACKAGES.split()}
    found |= {
        "opencv": cv2.__version__,
        "tensorrt": None,
        "gpu": cuda.gpu_name(),
        "cuda driver": None,
    }
    found["jetson"] = (
        _JETSON_RELEASE.read_text().split(", GCID")[0][2:] if _JETSON_RELEASE.exists() else None
    )
    advice = []
    if library.installed_name():
        try:
            found["tensorrt"] = library.version()
        except FoveateError as error:
            advice.append(f"TensorRT is installed but does not load: {error.__cause__}")
    with suppress(FoveateError, ImportError, RuntimeError):
        if driver := cuda.call("cudaDriverGetVersion"):
            found["cuda driver"] = f"{driver // 1000}.{driver % 1000 // 10}"
    found["backend"] = default_backend()
    return Diagnosis(found, advice + advice_for(found))


def advice_for(found: dict[str, str | None]) -> list[str]:
    driver, bindings = (
        str(found[key] or "").partition(".")[0] for key in ("cuda driver", "cuda-bindings")
    )
    tensorrt = "sudo apt install nvidia-jetpack" if found["jetson"] else "pip install tensorrt"
    cases = [
        (
            found["onnxruntime"] and found["onnxruntime-gpu"],
            "onnxruntime and onnxruntime-gpu overwrite each other. Run: pip uninstall -y "
            "onnxruntime onnxruntime-gpu && pip install onnxruntime-gpu",
        ),
        (
            not (found["cuda-bindings"] and found["polygraphy"]),
            "To find and use an NVIDIA GPU, in a clone of foveate run: pip install '.[tensorrt]'",
        ),
        (
            driver and bindings and int(bindings) > int(driver),
            f"cuda-bindings is newer than the driver. Run: pip install 'cuda-bindings=={driver}.*'",
        ),
        (bindings and not found["gpu"], "No NVIDIA GPU was found, so models run on the CPU."),
        (found["gpu"] and not found["tensorrt"], f"For the fastest backend, run: {tensorrt}"),
        (
            not (found["torch"] and found["onnx"] or found["jetson"]),  # noqa: RUF021
            "To export or train, in a clone of foveate run: pip install '.[export]'",
        ),
    ]
    return [text for applies, text in cases if applies]


def _version_of(package: str) -> str | None:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return None
