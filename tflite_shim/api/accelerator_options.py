"""The options of GPUs and NPUs. They have no effect, but a program that sets them and allows the CPU still runs."""

from __future__ import annotations

import enum
from collections.abc import Sequence
from dataclasses import dataclass, field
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


@dataclass
class GpuOptions:
    enforce_f32: bool = False
    constant_tensor_sharing: bool = False
    infinite_float_capping: bool = False
    benchmark_mode: bool = False
    allow_src_quantized_fc_conv_ops: bool = False
    hint_waiting_for_completion: bool = False


@dataclass
class IntelOpenVinoOptions:
    graph_backend: int | None = None
    performance_mode: int | None = None
    configs_map: dict[str, str] = field(default_factory=dict)
    enable_weight_sharing: bool | None = None

    GRAPH_BACKEND = IntelOpenVinoGraphBackend
    PERFORMANCE_MODE = IntelOpenVinoPerformanceMode


@dataclass
class QualcommOptions:
    log_level: int | None = None
    htp_performance_mode: int | None = None
    dsp_performance_mode: int | None = None
    use_int64_bias_as_int32: bool | None = None
    enable_weight_sharing: bool | None = None
    use_conv_hmx: bool | None = None
    use_fold_relu: bool | None = None
    profiling: int | None = None
    dump_tensor_ids: Sequence[int] | None = None
    ir_json_dir: str = ""
    dlc_dir: str = ""
    vtcm_size: int | None = None
    num_hvx_threads: int | None = None
    optimization_level: int | None = None
    graph_priority: int | None = None
    backend: int | None = None
    saver_output_dir: str = ""
    graph_io_tensor_mem_type: int | None = None
    enable_just_in_time: bool | None = None
    qnn_lib_dir: str = ""
    dsp_skel_dir: str = ""

    LOG_LEVEL = QualcommLogLevel
    HTP_PERFORMANCE_MODE = QualcommHtpPerformanceMode
    DSP_PERFORMANCE_MODE = QualcommDspPerformanceMode
    PROFILING = QualcommProfiling
    OPTIMIZATION_LEVEL = QualcommOptimizationLevel
    GRAPH_PRIORITY = QualcommGraphPriority
    BACKEND = QualcommBackend
    GRAPH_IO_TENSOR_MEM_TYPE = QualcommGraphIOTensorMemType
