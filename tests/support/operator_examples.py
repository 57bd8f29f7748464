"""One small, ordinary model for each operator, in any element type."""

import struct

import numpy as np

from tests.support.builder import Const, Feed, ModelBuilder, Out, Variable, single_op
from tests.support.recurrent import Cell, Layers, lstm_model

_STORAGE = {"bfloat16": "uint16", "int2": "int8", "int4": "int8", "uint4": "uint8", "string": "S1"}
_QUANTIZED = ("int2", "int4", "uint4", "int8", "uint8", "int16")
_BIASES = {"int8": "int32", "uint8": "int32", "int16": "int64", "float16": "float16"}
_SCALE = 1 / 16
_VALID = 2
_STRIDES = {"stride_w": 1, "stride_h": 1, "padding": "SAME"}
_CELL = Cell(units=4)


class Example:
    """Makes the operands, in the type `dtype`, and the model of the operator `name`."""

    def __init__(self, name, dtype):
        self.name, self.dtype = name, dtype
        self.quant = (_SCALE, 0) if dtype in _QUANTIZED else None
        self.layers = Layers("int8" if dtype == "int8" else "float")

    def build(self):
        """The file's bytes and its feeds."""
        return EXAMPLES[self.name](self)

    def x(self, *shape):
        return Feed(np.ones(shape, _STORAGE.get(self.dtype, self.dtype)), self.quant, self.dtype)

    def constant(self, *shape):
        return Const(*self.x(*shape)[:3])

    def layer(self, *shape, units=4):
        """Weights and a bias."""
        weights = Example(self.name, "int8" if self.dtype == "int16" else self.dtype).constant(*shape)
        return weights, Const(np.ones(units, _BIASES.get(self.dtype, "float32")), self.quant and (_SCALE**2, 0))

    def op(self, *inputs, results=None, **options):
        """Lists of numbers are constants. Results of None have the example's type."""
        operands = [Const(operand) if type(operand) in (list, int, float) else operand for operand in inputs]
        outputs = [Out(self.dtype, self.quant) if result is None else result for result in results or [None]]
        outputs = [output if isinstance(output, Out) else Out(output) for output in outputs]
        return single_op(self.name, operands, [out._replace(shape=out.shape or ()) for out in outputs], **options)

    def bounded(self, int8_quant, uint8_quant, int16_scale=2.0**-15, **options):
        """An operator whose quantised results have a prescribed scale."""
        quant = {"int8": int8_quant, "uint8": uint8_quant, "int16": (int16_scale, 0)}.get(self.dtype)
        return self.op(self.x(2, 4), results=[Out(self.dtype, quant)], **options)

    def rnn(self):
        return [*self.layer(4, 4)[:1], *self.layer(4, 4), Variable((2, 4))]


def _svdf(e):
    layers = e.layers
    state = Variable((2, 12), "int16", (2.0**-10, 0)) if layers.is_integer else Variable((2, 12))
    operands = [layers.input(2, 5), layers.weights(4, 5), layers.weights(4, 3, integer_type="int16"), layers.bias(4)]
    return e.op(*operands, state, rank=1, fused_activation_function="RELU")


def _bidirectional_lstm(e):
    weights, state = _CELL.weights(e.layers, 4), _CELL.state(e.layers, 2)
    options = {"fused_activation_function": "TANH", "time_major": False}
    return e.op(e.x(2, 3, 4), *weights, *weights, *state, *state, *[None] * 9, results=[None] * 2, **options)


def _detection(e):
    options = {"max_detections": 2, "max_classes_per_detection": 1, "num_classes": 2, "nms_iou_threshold": 0.5}
    scales = {f"{axis}_scale": 5.0 for axis in "yxhw"}
    return e.op(e.x(1, 5, 4), e.x(1, 5, 3), e.constant(5, 4), results=["float32"] * 4, **options, **scales)


def _mixture_of_experts(e):
    sizes = {"num_experts": 2, "num_active_experts": 1, "model_dim": 4, "hidden_dim": 4}
    weights = [e.constant(4, 2, 1, 4)] * 3
    return e.op(e.x(3, 4), e.x(3), _indices(3), *weights, e.constant(2), weight_type="fp32", **sizes)


def _mediapipe(e, feeds, constants, results, options):
    b, feeds = ModelBuilder(), [np.zeros((1, 2, 2, 4), np.float32)] * feeds
    operands = [*(b.input(feed.shape) for feed in feeds), *(b.constant(value.value) for value in constants)]
    outputs = [b.tensor((1, 4, 4, 4)) for _ in range(results)]
    b.output(*b.custom_op(e.name, operands, outputs, struct.pack(f"<{len(options)}i", *options)))
    return b.build(), feeds


def _with_subgraphs(e, leading, options):
    """Subgraph 1 passes its operand on, and subgraph 2 gives False."""
    b, x = ModelBuilder(), e.x(4)
    body, condition = b.subgraph(), b.subgraph()
    body.output(body.op("RESHAPE", [body.input((4,), e.dtype), body.constant([4])], body.tensor((4,), e.dtype)))
    condition.input((4,), e.dtype)
    condition.output(condition.constant(False))
    operands = [*(b.input((), value.dtype) for value in leading), b.input((4,), e.dtype)]
    b.output(b.op(e.name, operands, b.tensor((4,), e.dtype), **options))
    return b.build(), [*leading, x.value]


def _with_combiner(e, operands, **options):
    """Subgraph 1 adds two scalars."""
    b = ModelBuilder()
    body = b.subgraph()
    body.output(body.op("STABLEHLO_ADD", [body.input((), e.dtype), body.input((), e.dtype)], body.tensor((), e.dtype)))
    b.output(b.op(e.name, [b.input(x.shape, x.dtype) for x in operands], b.tensor((4,), e.dtype), **options))
    return b.build(), operands


def _variable(e):
    b = ModelBuilder()
    initializer = b.subgraph()
    for graph in (initializer, b):
        handle = graph.op("VAR_HANDLE", [], graph.tensor((), "RESOURCE"), shared_name="v")
        if graph is b:
            b.op("CALL_ONCE", [], [], init_subgraph_index=initializer.index)
            b.output(b.op("READ_VARIABLE", [handle], b.tensor((4,), e.dtype)))
        graph.op("ASSIGN_VARIABLE", [handle, graph.constant(e.x(4).value, e.dtype)], [])
    return b.build(), []


def _table(e):
    b, other = ModelBuilder(), Example(e.name, "int64" if e.dtype == "string" else "string")
    types = {"key_dtype": e.dtype.upper(), "value_dtype": other.dtype.upper()}
    table = b.op("HASHTABLE", [], b.tensor((1,), "RESOURCE"), **types)
    keys, values = (b.constant(side.x(1).value, side.dtype) for side in (e, other))
    b.op("HASHTABLE_IMPORT", [table, keys, values], [])
    b.output(b.op("HASHTABLE_FIND", [table, keys, values], b.tensor((1,), other.dtype)))
    b.output(b.op("HASHTABLE_SIZE", [table], b.tensor((1,), "int64")))
    return b.build(), []


def _real_part(e):
    return e.op(e.x(4), results=["float64" if e.dtype == "complex128" else "float32"])


def _indices(*shape):
    return np.zeros(shape, np.int32)


def _flags(*shape):
    return np.ones(shape, bool)


_BY_GROUP = {
    """ABS CEIL COS ELU EXP FLOOR GELU HARD_SWISH LEAKY_RELU LOG LOGICAL_NOT NEG RELU RELU6 RELU_0_TO_1 RELU_N1_TO_1
    ROUND RSQRT SIGN SIN SQRT SQUARE ZEROS_LIKE MATRIX_DIAG SQUEEZE BITCAST""": lambda e: e.op(e.x(2, 1, 4)),
    """ADD ADD_N ATAN2 BITWISE_XOR DIV FLOOR_DIV FLOOR_MOD LOGICAL_AND LOGICAL_OR MAXIMUM MINIMUM MUL POW
    RIGHT_SHIFT SQUARED_DIFFERENCE SUB STABLEHLO_ADD STABLEHLO_AND STABLEHLO_MAXIMUM STABLEHLO_MINIMUM
    STABLEHLO_MULTIPLY STABLEHLO_SHIFT_LEFT CONCATENATION BATCH_MATMUL""": lambda e: e.op(e.x(4, 4), e.x(4, 4)),
    "EQUAL NOT_EQUAL LESS LESS_EQUAL GREATER GREATER_EQUAL": lambda e: e.op(e.x(4), e.x(4), results=["bool"]),
    "PRELU": lambda e: e.op(e.x(2, 4), e.layer(4)[0]),
    "SELECT SELECT_V2": lambda e: e.op(_flags(4), e.x(4), e.x(4)),
    "COMPLEX_ABS IMAG REAL": _real_part,
    "CAST DEQUANTIZE": lambda e: e.op(e.x(4), results=["float32"]),
    "QUANTIZE": lambda e: e.op(Feed(e.x(4).value, (_SCALE, 0)), results=[Out("int8", (0.1, 1))]),
    "FAKE_QUANT": lambda e: e.op(e.x(4), min=-1, max=1, num_bits=8),
    "LOGISTIC": lambda e: e.bounded((1 / 256, -128), (1 / 256, 0)),
    "SOFTMAX": lambda e: e.bounded((1 / 256, -128), (1 / 256, 0), beta=1),
    "TANH L2_NORMALIZATION": lambda e: e.bounded((1 / 128, 0), (1 / 128, 128)),
    "LOG_SOFTMAX": lambda e: e.bounded((1 / 16, 127), (1 / 16, 255)),
    "LOCAL_RESPONSE_NORMALIZATION": lambda e: e.op(e.x(1, 2, 2, 4), radius=1, bias=1, alpha=1, beta=0.5),
    "SUM MEAN REDUCE_ALL REDUCE_ANY REDUCE_MAX REDUCE_MIN REDUCE_PROD REVERSE_V2": lambda e: e.op(e.x(2, 4), [1]),
    "CUMSUM EXPAND_DIMS": lambda e: e.op(e.x(2, 4), 1),
    "ARG_MAX ARG_MIN": lambda e: e.op(e.x(2, 4), 1, results=["int32"], output_type="INT32"),
    "TOPK_V2": lambda e: e.op(e.x(2, 4), 2, results=[None, "int32"]),
    "RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR": lambda e: e.op(e.x(1, 2, 2, 4), [3, 5]),
    "CONV_2D": lambda e: e.op(e.x(1, 4, 4, 4), *e.layer(4, 3, 3, 4), **_STRIDES),
    "DEPTHWISE_CONV_2D": lambda e: e.op(e.x(1, 4, 4, 4), *e.layer(1, 3, 3, 4), depth_multiplier=1, **_STRIDES),
    "TRANSPOSE_CONV": lambda e: e.op([1, 4, 4, 4], e.layer(4, 3, 3, 4)[0], e.x(1, 4, 4, 4), **_STRIDES),
    "CONV_3D": lambda e: e.op(e.x(1, 2, 2, 2, 4), *e.layer(2, 2, 2, 4, 4), stride_d=1, **_STRIDES),
    "CONV_3D_TRANSPOSE": lambda e: e.op(
        [1, 2, 2, 2, 4], e.constant(2, 2, 2, 4, 4), e.x(1, 2, 2, 2, 4), stride_d=1, **_STRIDES
    ),
    "FULLY_CONNECTED": lambda e: e.op(e.x(2, 4), *e.layer(4, 4)),
    "AVERAGE_POOL_2D L2_POOL_2D MAX_POOL_2D": lambda e: e.op(
        e.x(1, 4, 4, 4), filter_width=2, filter_height=2, **_STRIDES
    ),
    "Convolution2DTransposeBias": lambda e: _mediapipe(e, 1, e.layer(4, 2, 2, 4), 1, (_VALID, 2, 2)),
    "MaxPoolingWithArgmax2D": lambda e: _mediapipe(e, 1, (), 2, (_VALID, 2, 2, 2, 2)),
    "MaxUnpooling2D": lambda e: _mediapipe(e, 2, (), 1, (_VALID, 2, 2, 2, 2)),
    "RNN": lambda e: e.op(e.x(2, 4), *e.rnn()),
    "UNIDIRECTIONAL_SEQUENCE_RNN": lambda e: e.op(e.x(2, 3, 4), *e.rnn()),
    "BIDIRECTIONAL_SEQUENCE_RNN": lambda e: e.op(e.x(2, 3, 4), *e.rnn(), *e.rnn(), *[None] * 3, results=[None] * 2),
    "SVDF": _svdf,
    "LSTM": lambda e: lstm_model(e.layers, _CELL, (2, 4)),
    "UNIDIRECTIONAL_SEQUENCE_LSTM": lambda e: lstm_model(e.layers, _CELL, (2, 3, 4)),
    "BIDIRECTIONAL_SEQUENCE_LSTM": _bidirectional_lstm,
    "SHAPE": lambda e: e.op(e.x(4), results=["int32"], out_type="INT32"),
    "RANK": lambda e: e.op(e.x(4), results=["int32"]),
    "RESHAPE TILE BROADCAST_TO": lambda e: e.op(e.x(2, 4), [2, 4] if e.name != "BROADCAST_TO" else [3, 2, 4]),
    "BROADCAST_ARGS": lambda e: e.op(e.constant(2), e.constant(2)),
    "DENSIFY": lambda e: e.op(e.constant(2, 4)._replace(sparse=True)),
    "TRANSPOSE": lambda e: e.op(e.x(2, 4), [1, 0]),
    "PAD": lambda e: e.op(e.x(4), [[1, 2]]),
    "PADV2": lambda e: e.op(e.x(4), [[1, 2]], e.constant()),
    "MIRROR_PAD": lambda e: e.op(e.x(4), [[1, 2]], mode="REFLECT"),
    "FILL": lambda e: e.op([2, 4], e.x()),
    "SPACE_TO_DEPTH DEPTH_TO_SPACE": lambda e: e.op(e.x(1, 2, 2, 4), block_size=2),
    "SPACE_TO_BATCH_ND BATCH_TO_SPACE_ND": lambda e: e.op(e.x(4, 2, 2, 4), [2, 2], [[0, 0], [0, 0]]),
    "SLICE": lambda e: e.op(e.x(2, 4), [0, 1], [2, 2]),
    "STRIDED_SLICE": lambda e: e.op(e.x(2, 4), [0, 1], [2, 4], [1, 2]),
    "SPLIT": lambda e: e.op(1, e.x(2, 4), results=[None] * 2, num_splits=2),
    "SPLIT_V": lambda e: e.op(e.x(2, 4), [1, 3], 1, results=[None] * 2, num_splits=2),
    "PACK": lambda e: e.op(e.x(4), e.x(4), values_count=2),
    "UNPACK": lambda e: e.op(e.x(2, 4), results=[None] * 2, num=2),
    "DYNAMIC_UPDATE_SLICE": lambda e: e.op(e.x(4), e.x(2), _indices(1)),
    "GATHER GATHER_ND": lambda e: e.op(e.x(2, 4), _indices(3, 1)),
    "EMBEDDING_LOOKUP": lambda e: e.op(_indices(3), e.constant(2, 4)),
    "ONE_HOT": lambda e: e.op(_indices(3), 4, e.constant(), e.constant(), axis=-1),
    "RANGE": lambda e: e.op(e.x(), e.x(), e.x()),
    "SCATTER_ND": lambda e: e.op(_indices(3, 1), e.x(3), [4]),
    "SPARSE_TO_DENSE": lambda e: e.op(_indices(3), [4], e.x(3), e.x()),
    "UNSORTED_SEGMENT_MAX UNSORTED_SEGMENT_MIN UNSORTED_SEGMENT_PROD UNSORTED_SEGMENT_SUM": lambda e: e.op(
        e.x(3), _indices(3), 2
    ),
    "SEGMENT_SUM": lambda e: e.op(e.x(3), _indices(3)),
    "MATRIX_SET_DIAG": lambda e: e.op(e.x(3, 3), e.x(3)),
    "REVERSE_SEQUENCE": lambda e: e.op(e.x(2, 4), _indices(2), seq_dim=1),
    "WHERE": lambda e: e.op(e.x(4), results=["int64"]),
    "UNIQUE": lambda e: e.op(e.x(4), results=[None, "int32"]),
    "BUCKETIZE": lambda e: e.op(e.x(4), results=["int32"], boundaries=[0, 2]),
    "RFFT2D": lambda e: e.op(e.x(3, 1, 8), [1, 8], results=["complex64"]),
    "AudioSpectrogram": lambda e: e.op(e.x(16, 1), window_size=8, stride=4),
    "NumericVerify": lambda e: e.op(e.x(4), np.ones(4, np.float32), results=["float32"], tolerance=0.0),
    "Mfcc": lambda e: e.op(
        e.x(1, 2, 9), 800, upper_frequency_limit=400, filterbank_channel_count=3, dct_coefficient_count=2
    ),
    "TFLite_Detection_PostProcess": _detection,
    "aeq.hadamard_rotation": lambda e: e.op(e.x(2, 4), hadamard_size=4),
    "gated_delta_update": lambda e: e.op(
        *[e.x(1, 1, 2, 4)] * 3, *[e.x(1, 1, 2)] * 2, e.x(1, 1, 4, 4), results=[None] * 2
    ),
    "moe": _mixture_of_experts,
    "odml.scaled_dot_product_attention": lambda e: e.op(*[e.x(1, 2, 2, 4)] * 3),
    "odml.update_external_kv_cache": lambda e: e.op(
        *[e.x(1, 4, 1, 2)] * 2, _indices(1), *[e.x(1, 1, 1, 2)] * 2, results=[None] * 2
    ),
    "odml.update_kv_cache": lambda e: e.op(
        np.zeros(1, np.int64), *[e.x(1, 1, 1, 2)] * 2, results=[None] * 2, kv_cache_max=4
    ),
    "NON_MAX_SUPPRESSION_V4": lambda e: e.op(e.x(3, 4), e.x(3), 2, 0.5, 0.5, results=["int32"] * 2),
    "NON_MAX_SUPPRESSION_V5": lambda e: e.op(e.x(3, 4), e.x(3), 2, 0.5, 0.5, 0.5, results=["int32", None, "int32"]),
    "HASHTABLE HASHTABLE_FIND HASHTABLE_IMPORT HASHTABLE_SIZE": _table,
    "HASHTABLE_LOOKUP": lambda e: e.op(_indices(3), [0, 1], e.x(2), results=[None, "uint8"]),
    "EMBEDDING_LOOKUP_SPARSE": lambda e: e.op(_indices(3), _indices(3, 2), [2, 3], [1.0] * 3, e.x(2, 4)),
    "LSH_PROJECTION": lambda e: e.op([[0.5, 0.25]], e.x(3), results=["int32"], type="DENSE"),
    "SKIP_GRAM": lambda e: e.op(e.x(1), ngram_size=1),
    "RANDOM_UNIFORM RANDOM_STANDARD_NORMAL": lambda e: e.op([4], results=["float32"], seed=1),
    "MULTINOMIAL": lambda e: e.op(e.x(2, 4), 3, results=["int32"], seed=1),
    "STABLEHLO_RNG_BIT_GENERATOR": lambda e: e.op(e.x(2), results=[Out("uint64", shape=(2,))] * 2),
    "DILATE": lambda e: e.op(e.x(4), [2], e.x()),
    "STABLEHLO_PAD": lambda e: e.op(e.x(4), e.x(), edge_padding_low=[1], edge_padding_high=[2], interior_padding=[0]),
    "REDUCE_WINDOW": lambda e: e.op(e.x(4), e.x(), *[Const([2], dtype="int64")] * 3, reduce_function="MAXIMUM"),
    "STABLEHLO_REDUCE_WINDOW": lambda e: _with_combiner(
        e, [e.x(4).value, e.x().value], window_dimensions=[2], body_subgraph_index=1
    ),
    "STABLEHLO_GATHER": lambda e: e.op(
        e.x(4),
        _indices(1),
        results=[Out(e.dtype, e.quant, (2,))],
        offset_dims=[0],
        start_index_map=[0],
        slice_sizes=[2],
    ),
    "STABLEHLO_SCATTER": lambda e: _with_combiner(
        e,
        [e.x(4).value, _indices(1), e.x(2).value],
        update_window_dims=[0],
        scatter_dims_to_operand_dims=[0],
        update_computation_subgraph_index=1,
    ),
    "IF": lambda e: _with_subgraphs(e, [_flags()], {"then_subgraph_index": 1, "else_subgraph_index": 1}),
    "STABLEHLO_CASE": lambda e: _with_subgraphs(e, [_indices()], {"branch_subgraph_indices": [1, 1]}),
    "WHILE": lambda e: _with_subgraphs(e, [], {"body_subgraph_index": 1, "cond_subgraph_index": 2}),
    "STABLEHLO_COMPOSITE": lambda e: _with_subgraphs(e, [], {"name": "example", "decomposition_subgraph_index": 1}),
    "VAR_HANDLE READ_VARIABLE ASSIGN_VARIABLE CALL_ONCE": _variable,
}
EXAMPLES = {name: build for names, build in _BY_GROUP.items() for name in names.split()}
