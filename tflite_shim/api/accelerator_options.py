"""The options of GPUs and NPUs. They have no effect, but a program that sets them and allows the CPU still runs."""

from __future__ import annotations

import enum
from types import SimpleNamespace
from typing import Any


def _numbered(name: str, members: str) -> Any:
    return enum.IntEnum(name, members, start=0, module=__name__)


_POWER_MODES = (
    "DEFAULT SUSTAINED_HIGH_PERFORMANCE BURST HIGH_PERFORMANCE POWER_SAVER LOW_POWER_SAVER HIGH_POWER_SAVER "
    "LOW_BALANCED BALANCED"
)

IntelOpenVinoGraphBackend = _numbered("IntelOpenVinoGraphBackend", "CPU GPU NPU")
IntelOpenVinoPerformanceMode = _numbered("IntelOpenVinoPerformanceMode", "LATENCY THROUGHPUT CUMULATIVE_THROUGHPUT")
QualcommLogLevel = _numbered("QualcommLogLevel", "OFF ERROR WARN INFO VERBOSE DEBUG")
QualcommHtpPerformanceMode = _numbered("QualcommHtpPerformanceMode", f"{_POWER_MODES} EXTREME_POWER_SAVER")
QualcommDspPerformanceMode = _numbered("QualcommDspPerformanceMode", _POWER_MODES)
QualcommProfiling = _numbered("QualcommProfiling", "OFF BASIC DETAILED LINTING OPTRACE")
QualcommOptimizationLevel = _numbered(
    "QualcommOptimizationLevel", "OPTIMIZE_FOR_INFERENCE OPTIMIZE_FOR_PREPARE OPTIMIZE_FOR_INFERENCE_O3"
)
QualcommGraphPriority = _numbered("QualcommGraphPriority", "DEFAULT LOW NORMAL NORMAL_HIGH HIGH")
QualcommBackend = _numbered("QualcommBackend", "UNDEFINED GPU HTP DSP IR")
QualcommGraphIOTensorMemType = _numbered("QualcommGraphIOTensorMemType", "RAW MEM_HANDLE")


class GpuOptions(SimpleNamespace):
    enforce_f32 = constant_tensor_sharing = infinite_float_capping = benchmark_mode = False
    allow_src_quantized_fc_conv_ops = hint_waiting_for_completion = False


class IntelOpenVinoOptions(SimpleNamespace):
    GRAPH_BACKEND = IntelOpenVinoGraphBackend
    PERFORMANCE_MODE = IntelOpenVinoPerformanceMode

    def __init__(self, **settings: object) -> None:
        super().__init__(**{"configs_map": {}, **settings})


class QualcommOptions(SimpleNamespace):
    LOG_LEVEL = QualcommLogLevel
    HTP_PERFORMANCE_MODE = QualcommHtpPerformanceMode
    DSP_PERFORMANCE_MODE = QualcommDspPerformanceMode
    PROFILING = QualcommProfiling
    OPTIMIZATION_LEVEL = QualcommOptimizationLevel
    GRAPH_PRIORITY = QualcommGraphPriority
    BACKEND = QualcommBackend
    GRAPH_IO_TENSOR_MEM_TYPE = QualcommGraphIOTensorMemType
