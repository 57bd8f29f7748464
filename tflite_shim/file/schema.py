"""Facts of the .tflite schema. Written by tools/generate_schema.py: do not edit."""

# Name, vtable slot, kind, default. A kind is a `struct` code, "string" or a key of ENUMS; "[kind" is a vector.
Field = tuple[str, int, str, float]

# fmt: off
BUILTIN_OPERATORS: tuple[str, ...] = (
    "ADD", "AVERAGE_POOL_2D", "CONCATENATION", "CONV_2D", "DEPTHWISE_CONV_2D", "DEPTH_TO_SPACE", "DEQUANTIZE",
    "EMBEDDING_LOOKUP", "FLOOR", "FULLY_CONNECTED", "HASHTABLE_LOOKUP", "L2_NORMALIZATION", "L2_POOL_2D",
    "LOCAL_RESPONSE_NORMALIZATION", "LOGISTIC", "LSH_PROJECTION", "LSTM", "MAX_POOL_2D", "MUL", "RELU", "RELU_N1_TO_1",
    "RELU6", "RESHAPE", "RESIZE_BILINEAR", "RNN", "SOFTMAX", "SPACE_TO_DEPTH", "SVDF", "TANH", "CONCAT_EMBEDDINGS",
    "SKIP_GRAM", "CALL", "CUSTOM", "EMBEDDING_LOOKUP_SPARSE", "PAD", "UNIDIRECTIONAL_SEQUENCE_RNN", "GATHER",
    "BATCH_TO_SPACE_ND", "SPACE_TO_BATCH_ND", "TRANSPOSE", "MEAN", "SUB", "DIV", "SQUEEZE",
    "UNIDIRECTIONAL_SEQUENCE_LSTM", "STRIDED_SLICE", "BIDIRECTIONAL_SEQUENCE_RNN", "EXP", "TOPK_V2", "SPLIT",
    "LOG_SOFTMAX", "DELEGATE", "BIDIRECTIONAL_SEQUENCE_LSTM", "CAST", "PRELU", "MAXIMUM", "ARG_MAX", "MINIMUM", "LESS",
    "NEG", "PADV2", "GREATER", "GREATER_EQUAL", "LESS_EQUAL", "SELECT", "SLICE", "SIN", "TRANSPOSE_CONV",
    "SPARSE_TO_DENSE", "TILE", "EXPAND_DIMS", "EQUAL", "NOT_EQUAL", "LOG", "SUM", "SQRT", "RSQRT", "SHAPE", "POW",
    "ARG_MIN", "FAKE_QUANT", "REDUCE_PROD", "REDUCE_MAX", "PACK", "LOGICAL_OR", "ONE_HOT", "LOGICAL_AND", "LOGICAL_NOT",
    "UNPACK", "REDUCE_MIN", "FLOOR_DIV", "REDUCE_ANY", "SQUARE", "ZEROS_LIKE", "FILL", "FLOOR_MOD", "RANGE",
    "RESIZE_NEAREST_NEIGHBOR", "LEAKY_RELU", "SQUARED_DIFFERENCE", "MIRROR_PAD", "ABS", "SPLIT_V", "UNIQUE", "CEIL",
    "REVERSE_V2", "ADD_N", "GATHER_ND", "COS", "WHERE", "RANK", "ELU", "REVERSE_SEQUENCE", "MATRIX_DIAG", "QUANTIZE",
    "MATRIX_SET_DIAG", "ROUND", "HARD_SWISH", "IF", "WHILE", "NON_MAX_SUPPRESSION_V4", "NON_MAX_SUPPRESSION_V5",
    "SCATTER_ND", "SELECT_V2", "DENSIFY", "SEGMENT_SUM", "BATCH_MATMUL", "PLACEHOLDER_FOR_GREATER_OP_CODES", "CUMSUM",
    "CALL_ONCE", "BROADCAST_TO", "RFFT2D", "CONV_3D", "IMAG", "REAL", "COMPLEX_ABS", "HASHTABLE", "HASHTABLE_FIND",
    "HASHTABLE_IMPORT", "HASHTABLE_SIZE", "REDUCE_ALL", "CONV_3D_TRANSPOSE", "VAR_HANDLE", "READ_VARIABLE",
    "ASSIGN_VARIABLE", "BROADCAST_ARGS", "RANDOM_STANDARD_NORMAL", "BUCKETIZE", "RANDOM_UNIFORM", "MULTINOMIAL", "GELU",
    "DYNAMIC_UPDATE_SLICE", "RELU_0_TO_1", "UNSORTED_SEGMENT_PROD", "UNSORTED_SEGMENT_MAX", "UNSORTED_SEGMENT_SUM",
    "ATAN2", "UNSORTED_SEGMENT_MIN", "SIGN", "BITCAST", "BITWISE_XOR", "RIGHT_SHIFT", "STABLEHLO_LOGISTIC",
    "STABLEHLO_ADD", "STABLEHLO_DIVIDE", "STABLEHLO_MULTIPLY", "STABLEHLO_MAXIMUM", "STABLEHLO_RESHAPE",
    "STABLEHLO_CLAMP", "STABLEHLO_CONCATENATE", "STABLEHLO_BROADCAST_IN_DIM", "STABLEHLO_CONVOLUTION",
    "STABLEHLO_SLICE", "STABLEHLO_CUSTOM_CALL", "STABLEHLO_REDUCE", "STABLEHLO_ABS", "STABLEHLO_AND",
    "STABLEHLO_COSINE", "STABLEHLO_EXPONENTIAL", "STABLEHLO_FLOOR", "STABLEHLO_LOG", "STABLEHLO_MINIMUM",
    "STABLEHLO_NEGATE", "STABLEHLO_OR", "STABLEHLO_POWER", "STABLEHLO_REMAINDER", "STABLEHLO_RSQRT", "STABLEHLO_SELECT",
    "STABLEHLO_SUBTRACT", "STABLEHLO_TANH", "STABLEHLO_SCATTER", "STABLEHLO_COMPARE", "STABLEHLO_CONVERT",
    "STABLEHLO_DYNAMIC_SLICE", "STABLEHLO_DYNAMIC_UPDATE_SLICE", "STABLEHLO_PAD", "STABLEHLO_IOTA",
    "STABLEHLO_DOT_GENERAL", "STABLEHLO_REDUCE_WINDOW", "STABLEHLO_SORT", "STABLEHLO_WHILE", "STABLEHLO_GATHER",
    "STABLEHLO_TRANSPOSE", "DILATE", "STABLEHLO_RNG_BIT_GENERATOR", "REDUCE_WINDOW", "STABLEHLO_COMPOSITE",
    "STABLEHLO_SHIFT_LEFT", "STABLEHLO_CBRT", "STABLEHLO_CASE",
)

# Enum -> `struct` code, names by value.
ENUMS: dict[str, tuple[str, tuple[str, ...]]] = {
    "ActivationFunctionType": ("b", (
        "NONE", "RELU", "RELU_N1_TO_1", "RELU6", "TANH", "SIGN_BIT",
    )),
    "CombinerType": ("b", (
        "SUM", "MEAN", "SQRTN",
    )),
    "CustomOptionsFormat": ("b", (
        "FLEXBUFFERS",
    )),
    "FullyConnectedOptionsWeightsFormat": ("b", (
        "DEFAULT", "SHUFFLED4x16INT8",
    )),
    "LSHProjectionType": ("b", (
        "UNKNOWN", "SPARSE", "DENSE",
    )),
    "LSTMKernelType": ("b", (
        "FULL", "BASIC",
    )),
    "MirrorPadMode": ("b", (
        "REFLECT", "SYMMETRIC",
    )),
    "Padding": ("b", (
        "SAME", "VALID",
    )),
    "ReduceWindowFunction": ("i", (
        "UNSUPPORTED", "ADD", "MUL", "MINIMUM", "MAXIMUM", "ALL", "ANY",
    )),
    "RngAlgorithm": ("b", (
        "DEFAULT", "PHILOX", "THREEFRY",
    )),
    "StablehloComparisonDirection": ("I", (
        "STABLEHLO_COMPARISON_DIRECTION_EQ", "STABLEHLO_COMPARISON_DIRECTION_NE", "STABLEHLO_COMPARISON_DIRECTION_GE",
        "STABLEHLO_COMPARISON_DIRECTION_GT", "STABLEHLO_COMPARISON_DIRECTION_LE", "STABLEHLO_COMPARISON_DIRECTION_LT",
    )),
    "StablehloComparisonType": ("I", (
        "STABLEHLO_COMPARISON_TYPE_NOTYPE", "STABLEHLO_COMPARISON_TYPE_FLOAT",
        "STABLEHLO_COMPARISON_TYPE_FLOAT_TOTAL_ORDER", "STABLEHLO_COMPARISON_TYPE_SIGNED",
        "STABLEHLO_COMPARISON_TYPE_UNSIGNED",
    )),
    "StablehloPrecisionConfig": ("I", (
        "DEFAULT", "HIGH", "HIGHEST",
    )),
    "TensorType": ("b", (
        "FLOAT32", "FLOAT16", "INT32", "UINT8", "INT64", "STRING", "BOOL", "INT16", "COMPLEX64", "INT8", "FLOAT64",
        "COMPLEX128", "UINT64", "RESOURCE", "VARIANT", "UINT32", "UINT16", "INT4", "BFLOAT16", "INT2", "UINT4",
        "FLOAT8_E4M3FN", "FLOAT8_E5M2",
    )),
}

# Operator -> its options table. Tables without fields are left out.
OPERATOR_TABLES: dict[str, str] = {
    "ADD": "AddOptions", "CONCATENATION": "ConcatenationOptions", "CONV_2D": "Conv2DOptions",
    "DEPTHWISE_CONV_2D": "DepthwiseConv2DOptions", "DEPTH_TO_SPACE": "DepthToSpaceOptions",
    "FULLY_CONNECTED": "FullyConnectedOptions", "LOCAL_RESPONSE_NORMALIZATION": "LocalResponseNormalizationOptions",
    "LSH_PROJECTION": "LSHProjectionOptions", "LSTM": "LSTMOptions", "MUL": "MulOptions", "RESHAPE": "ReshapeOptions",
    "RESIZE_BILINEAR": "ResizeBilinearOptions", "RNN": "RNNOptions", "SOFTMAX": "SoftmaxOptions",
    "SPACE_TO_DEPTH": "SpaceToDepthOptions", "SVDF": "SVDFOptions", "CONCAT_EMBEDDINGS": "ConcatEmbeddingsOptions",
    "SKIP_GRAM": "SkipGramOptions", "CALL": "CallOptions", "EMBEDDING_LOOKUP_SPARSE": "EmbeddingLookupSparseOptions",
    "GATHER": "GatherOptions", "SUB": "SubOptions", "DIV": "DivOptions", "SQUEEZE": "SqueezeOptions",
    "UNIDIRECTIONAL_SEQUENCE_LSTM": "UnidirectionalSequenceLSTMOptions", "STRIDED_SLICE": "StridedSliceOptions",
    "BIDIRECTIONAL_SEQUENCE_RNN": "BidirectionalSequenceRNNOptions", "SPLIT": "SplitOptions",
    "BIDIRECTIONAL_SEQUENCE_LSTM": "BidirectionalSequenceLSTMOptions", "CAST": "CastOptions",
    "ARG_MAX": "ArgMaxOptions", "TRANSPOSE_CONV": "TransposeConvOptions", "SPARSE_TO_DENSE": "SparseToDenseOptions",
    "SHAPE": "ShapeOptions", "ARG_MIN": "ArgMinOptions", "FAKE_QUANT": "FakeQuantOptions", "PACK": "PackOptions",
    "ONE_HOT": "OneHotOptions", "UNPACK": "UnpackOptions", "RESIZE_NEAREST_NEIGHBOR": "ResizeNearestNeighborOptions",
    "LEAKY_RELU": "LeakyReluOptions", "MIRROR_PAD": "MirrorPadOptions", "SPLIT_V": "SplitVOptions",
    "UNIQUE": "UniqueOptions", "REVERSE_SEQUENCE": "ReverseSequenceOptions", "IF": "IfOptions", "WHILE": "WhileOptions",
    "BATCH_MATMUL": "BatchMatMulOptions", "CUMSUM": "CumsumOptions", "CALL_ONCE": "CallOnceOptions",
    "CONV_3D": "Conv3DOptions", "HASHTABLE": "HashtableOptions", "VAR_HANDLE": "VarHandleOptions",
    "BUCKETIZE": "BucketizeOptions", "GELU": "GeluOptions", "STABLEHLO_CONCATENATE": "StablehloConcatenateOptions",
    "STABLEHLO_BROADCAST_IN_DIM": "StablehloBroadcastInDimOptions",
    "STABLEHLO_CONVOLUTION": "StablehloConvolutionOptions", "STABLEHLO_SLICE": "StablehloSliceOptions",
    "STABLEHLO_CUSTOM_CALL": "StablehloCustomCallOptions", "STABLEHLO_REDUCE": "StablehloReduceOptions",
    "STABLEHLO_SCATTER": "StablehloScatterOptions", "STABLEHLO_COMPARE": "StablehloCompareOptions",
    "STABLEHLO_DYNAMIC_SLICE": "StablehloDynamicSliceOptions", "STABLEHLO_PAD": "StablehloPadOptions",
    "STABLEHLO_IOTA": "StablehloIotaOptions", "STABLEHLO_DOT_GENERAL": "StablehloDotGeneralOptions",
    "STABLEHLO_REDUCE_WINDOW": "StablehloReduceWindowOptions", "STABLEHLO_SORT": "StablehloSortOptions",
    "STABLEHLO_WHILE": "StablehloWhileOptions", "STABLEHLO_GATHER": "StablehloGatherOptions",
    "STABLEHLO_TRANSPOSE": "StablehloTransposeOptions",
    "STABLEHLO_RNG_BIT_GENERATOR": "StablehloRngBitGeneratorOptions", "REDUCE_WINDOW": "ReduceWindowOptions",
    "STABLEHLO_COMPOSITE": "StableHLOCompositeOptions", "STABLEHLO_CASE": "StablehloCaseOptions",
    "CONV_3D_TRANSPOSE": "Conv3DOptions", "L2_NORMALIZATION": "L2NormOptions", "AVERAGE_POOL_2D": "Pool2DOptions",
    "L2_POOL_2D": "Pool2DOptions", "MAX_POOL_2D": "Pool2DOptions", "MULTINOMIAL": "RandomOptions",
    "RANDOM_STANDARD_NORMAL": "RandomOptions", "RANDOM_UNIFORM": "RandomOptions", "MEAN": "ReducerOptions",
    "REDUCE_ALL": "ReducerOptions", "REDUCE_ANY": "ReducerOptions", "REDUCE_MAX": "ReducerOptions",
    "REDUCE_MIN": "ReducerOptions", "REDUCE_PROD": "ReducerOptions", "SUM": "ReducerOptions",
    "UNIDIRECTIONAL_SEQUENCE_RNN": "SequenceRNNOptions",
}

# Table -> which of the two options unions holds it, its tag there, its fields.
OPTION_TABLES: dict[str, tuple[int, int, tuple[Field, ...]]] = {
    "Conv2DOptions": (0, 1, (
        ("padding", 0, "Padding", 0), ("stride_w", 1, "i", 0), ("stride_h", 2, "i", 0),
        ("fused_activation_function", 3, "ActivationFunctionType", 0), ("dilation_w_factor", 4, "i", 1),
        ("dilation_h_factor", 5, "i", 1), ("quantized_bias_type", 6, "TensorType", 0),
    )),
    "DepthwiseConv2DOptions": (0, 2, (
        ("padding", 0, "Padding", 0), ("stride_w", 1, "i", 0), ("stride_h", 2, "i", 0), ("depth_multiplier", 3, "i", 0),
        ("fused_activation_function", 4, "ActivationFunctionType", 0), ("dilation_w_factor", 5, "i", 1),
        ("dilation_h_factor", 6, "i", 1),
    )),
    "ConcatEmbeddingsOptions": (0, 3, (
        ("num_channels", 0, "i", 0), ("num_columns_per_channel", 1, "[i", 0), ("embedding_dim_per_channel", 2, "[i", 0),
    )),
    "LSHProjectionOptions": (0, 4, (
        ("type", 0, "LSHProjectionType", 0),
    )),
    "Pool2DOptions": (0, 5, (
        ("padding", 0, "Padding", 0), ("stride_w", 1, "i", 0), ("stride_h", 2, "i", 0), ("filter_width", 3, "i", 0),
        ("filter_height", 4, "i", 0), ("fused_activation_function", 5, "ActivationFunctionType", 0),
    )),
    "SVDFOptions": (0, 6, (
        ("rank", 0, "i", 0), ("fused_activation_function", 1, "ActivationFunctionType", 0),
        ("asymmetric_quantize_inputs", 2, "?", 0),
    )),
    "RNNOptions": (0, 7, (
        ("fused_activation_function", 0, "ActivationFunctionType", 0), ("asymmetric_quantize_inputs", 1, "?", 0),
    )),
    "FullyConnectedOptions": (0, 8, (
        ("fused_activation_function", 0, "ActivationFunctionType", 0),
        ("weights_format", 1, "FullyConnectedOptionsWeightsFormat", 0), ("keep_num_dims", 2, "?", 0),
        ("asymmetric_quantize_inputs", 3, "?", 0), ("quantized_bias_type", 4, "TensorType", 0),
        ("quant_spec", 5, "[B", 0),
    )),
    "SoftmaxOptions": (0, 9, (
        ("beta", 0, "f", 0),
    )),
    "ConcatenationOptions": (0, 10, (
        ("axis", 0, "i", 0), ("fused_activation_function", 1, "ActivationFunctionType", 0),
    )),
    "AddOptions": (0, 11, (
        ("fused_activation_function", 0, "ActivationFunctionType", 0), ("pot_scale_int16", 1, "?", True),
    )),
    "L2NormOptions": (0, 12, (
        ("fused_activation_function", 0, "ActivationFunctionType", 0),
    )),
    "LocalResponseNormalizationOptions": (0, 13, (
        ("radius", 0, "i", 0), ("bias", 1, "f", 0), ("alpha", 2, "f", 0), ("beta", 3, "f", 0),
    )),
    "LSTMOptions": (0, 14, (
        ("fused_activation_function", 0, "ActivationFunctionType", 0), ("cell_clip", 1, "f", 0),
        ("proj_clip", 2, "f", 0), ("kernel_type", 3, "LSTMKernelType", 0), ("asymmetric_quantize_inputs", 4, "?", 0),
    )),
    "ResizeBilinearOptions": (0, 15, (
        ("align_corners", 2, "?", 0), ("half_pixel_centers", 3, "?", 0),
    )),
    "CallOptions": (0, 16, (
        ("subgraph", 0, "I", 0),
    )),
    "ReshapeOptions": (0, 17, (
        ("new_shape", 0, "[i", 0),
    )),
    "SkipGramOptions": (0, 18, (
        ("ngram_size", 0, "i", 0), ("max_skip_size", 1, "i", 0), ("include_all_ngrams", 2, "?", 0),
    )),
    "SpaceToDepthOptions": (0, 19, (
        ("block_size", 0, "i", 0),
    )),
    "EmbeddingLookupSparseOptions": (0, 20, (
        ("combiner", 0, "CombinerType", 0),
    )),
    "MulOptions": (0, 21, (
        ("fused_activation_function", 0, "ActivationFunctionType", 0),
    )),
    "GatherOptions": (0, 23, (
        ("axis", 0, "i", 0), ("batch_dims", 1, "i", 0),
    )),
    "ReducerOptions": (0, 27, (
        ("keep_dims", 0, "?", 0),
    )),
    "SubOptions": (0, 28, (
        ("fused_activation_function", 0, "ActivationFunctionType", 0), ("pot_scale_int16", 1, "?", True),
    )),
    "DivOptions": (0, 29, (
        ("fused_activation_function", 0, "ActivationFunctionType", 0),
    )),
    "SqueezeOptions": (0, 30, (
        ("squeeze_dims", 0, "[i", 0),
    )),
    "SequenceRNNOptions": (0, 31, (
        ("time_major", 0, "?", 0), ("fused_activation_function", 1, "ActivationFunctionType", 0),
        ("asymmetric_quantize_inputs", 2, "?", 0),
    )),
    "StridedSliceOptions": (0, 32, (
        ("begin_mask", 0, "i", 0), ("end_mask", 1, "i", 0), ("ellipsis_mask", 2, "i", 0), ("new_axis_mask", 3, "i", 0),
        ("shrink_axis_mask", 4, "i", 0), ("offset", 5, "?", 0),
    )),
    "SplitOptions": (0, 35, (
        ("num_splits", 0, "i", 0),
    )),
    "CastOptions": (0, 37, (
        ("in_data_type", 0, "TensorType", 0), ("out_data_type", 1, "TensorType", 0),
    )),
    "ArgMaxOptions": (0, 40, (
        ("output_type", 0, "TensorType", 0),
    )),
    "TransposeConvOptions": (0, 49, (
        ("padding", 0, "Padding", 0), ("stride_w", 1, "i", 0), ("stride_h", 2, "i", 0),
        ("fused_activation_function", 3, "ActivationFunctionType", 0), ("quantized_bias_type", 4, "TensorType", 0),
    )),
    "SparseToDenseOptions": (0, 50, (
        ("validate_indices", 0, "?", 0),
    )),
    "ShapeOptions": (0, 55, (
        ("out_type", 0, "TensorType", 0),
    )),
    "ArgMinOptions": (0, 57, (
        ("output_type", 0, "TensorType", 0),
    )),
    "FakeQuantOptions": (0, 58, (
        ("min", 0, "f", 0), ("max", 1, "f", 0), ("num_bits", 2, "i", 0), ("narrow_range", 3, "?", 0),
    )),
    "PackOptions": (0, 59, (
        ("values_count", 0, "i", 0), ("axis", 1, "i", 0),
    )),
    "OneHotOptions": (0, 61, (
        ("axis", 0, "i", 0),
    )),
    "UnpackOptions": (0, 64, (
        ("num", 0, "i", 0), ("axis", 1, "i", 0),
    )),
    "BidirectionalSequenceLSTMOptions": (0, 69, (
        ("fused_activation_function", 0, "ActivationFunctionType", 0), ("cell_clip", 1, "f", 0),
        ("proj_clip", 2, "f", 0), ("merge_outputs", 3, "?", 0), ("time_major", 4, "?", True),
        ("asymmetric_quantize_inputs", 5, "?", 0),
    )),
    "BidirectionalSequenceRNNOptions": (0, 70, (
        ("time_major", 0, "?", 0), ("fused_activation_function", 1, "ActivationFunctionType", 0),
        ("merge_outputs", 2, "?", 0), ("asymmetric_quantize_inputs", 3, "?", 0),
    )),
    "UnidirectionalSequenceLSTMOptions": (0, 71, (
        ("fused_activation_function", 0, "ActivationFunctionType", 0), ("cell_clip", 1, "f", 0),
        ("proj_clip", 2, "f", 0), ("time_major", 3, "?", 0), ("asymmetric_quantize_inputs", 4, "?", 0),
        ("diagonal_recurrent_tensors", 5, "?", 0),
    )),
    "ResizeNearestNeighborOptions": (0, 74, (
        ("align_corners", 0, "?", 0), ("half_pixel_centers", 1, "?", 0),
    )),
    "LeakyReluOptions": (0, 75, (
        ("alpha", 0, "f", 0),
    )),
    "MirrorPadOptions": (0, 77, (
        ("mode", 0, "MirrorPadMode", 0),
    )),
    "SplitVOptions": (0, 79, (
        ("num_splits", 0, "i", 0),
    )),
    "UniqueOptions": (0, 80, (
        ("idx_out_type", 0, "TensorType", 2),
    )),
    "ReverseSequenceOptions": (0, 87, (
        ("seq_dim", 0, "i", 0), ("batch_dim", 1, "i", 0),
    )),
    "IfOptions": (0, 92, (
        ("then_subgraph_index", 0, "i", 0), ("else_subgraph_index", 1, "i", 0),
    )),
    "WhileOptions": (0, 93, (
        ("cond_subgraph_index", 0, "i", 0), ("body_subgraph_index", 1, "i", 0),
    )),
    "DepthToSpaceOptions": (0, 94, (
        ("block_size", 0, "i", 0),
    )),
    "BatchMatMulOptions": (0, 101, (
        ("adj_x", 0, "?", 0), ("adj_y", 1, "?", 0), ("asymmetric_quantize_inputs", 2, "?", 0),
    )),
    "CumsumOptions": (0, 102, (
        ("exclusive", 0, "?", 0), ("reverse", 1, "?", 0),
    )),
    "CallOnceOptions": (0, 103, (
        ("init_subgraph_index", 0, "i", 0),
    )),
    "Conv3DOptions": (0, 106, (
        ("padding", 0, "Padding", 0), ("stride_d", 1, "i", 0), ("stride_w", 2, "i", 0), ("stride_h", 3, "i", 0),
        ("fused_activation_function", 4, "ActivationFunctionType", 0), ("dilation_d_factor", 5, "i", 1),
        ("dilation_w_factor", 6, "i", 1), ("dilation_h_factor", 7, "i", 1),
    )),
    "HashtableOptions": (0, 107, (
        ("table_id", 0, "i", 0), ("key_dtype", 1, "TensorType", 0), ("value_dtype", 2, "TensorType", 0),
    )),
    "VarHandleOptions": (0, 111, (
        ("container", 0, "string", 0), ("shared_name", 1, "string", 0),
    )),
    "RandomOptions": (0, 114, (
        ("seed", 0, "q", 0), ("seed2", 1, "q", 0),
    )),
    "BucketizeOptions": (0, 115, (
        ("boundaries", 0, "[f", 0),
    )),
    "GeluOptions": (0, 116, (
        ("approximate", 0, "?", 0),
    )),
    "StablehloConcatenateOptions": (1, 1, (
        ("dimension", 0, "q", 0),
    )),
    "StablehloBroadcastInDimOptions": (1, 2, (
        ("broadcast_dimensions", 0, "[q", 0),
    )),
    "StablehloSliceOptions": (1, 3, (
        ("start_indices", 0, "[q", 0), ("limit_indices", 1, "[q", 0), ("strides", 2, "[q", 0),
    )),
    "StablehloConvolutionOptions": (1, 4, (
        ("window_strides", 0, "[q", 0), ("padding", 1, "[q", 0), ("lhs_dilation", 2, "[q", 0),
        ("rhs_dilation", 3, "[q", 0), ("window_reversal", 4, "[?", 0), ("input_batch_dimension", 5, "q", 0),
        ("input_feature_dimension", 6, "q", 0), ("input_spatial_dimensions", 7, "[q", 0),
        ("kernel_input_feature_dimension", 8, "q", 0), ("kernel_output_feature_dimension", 9, "q", 0),
        ("kernel_spatial_dimensions", 10, "[q", 0), ("output_batch_dimension", 11, "q", 0),
        ("output_feature_dimension", 12, "q", 0), ("output_spatial_dimensions", 13, "[q", 0),
        ("feature_group_count", 14, "q", 0), ("batch_group_count", 15, "q", 0),
        ("precision_config", 16, "[StablehloPrecisionConfig", 0),
    )),
    "StablehloCustomCallOptions": (1, 5, (
        ("call_target_name", 0, "string", 0), ("has_side_effect", 1, "?", 0), ("backend_config", 2, "string", 0),
        ("api_version", 3, "i", 0), ("called_computations", 4, "[i", 0), ("custom_attributes", 5, "[B", 0),
    )),
    "StablehloReduceOptions": (1, 6, (
        ("dimensions", 0, "[q", 0), ("body_subgraph_index", 1, "i", 0),
    )),
    "StablehloScatterOptions": (1, 7, (
        ("indices_are_sorted", 0, "?", 0), ("update_window_dims", 1, "[q", 0), ("inserted_window_dims", 2, "[q", 0),
        ("scatter_dims_to_operand_dims", 3, "[q", 0), ("index_vector_dim", 4, "q", 0), ("unique_indices", 5, "?", 0),
        ("update_computation_subgraph_index", 6, "i", 0),
    )),
    "StablehloCompareOptions": (1, 8, (
        ("comparison_direction", 0, "StablehloComparisonDirection", 0),
        ("compare_type", 1, "StablehloComparisonType", 0),
    )),
    "StablehloDynamicSliceOptions": (1, 9, (
        ("slice_sizes", 0, "[q", 0),
    )),
    "StablehloPadOptions": (1, 10, (
        ("edge_padding_low", 0, "[q", 0), ("edge_padding_high", 1, "[q", 0), ("interior_padding", 2, "[q", 0),
    )),
    "StablehloIotaOptions": (1, 11, (
        ("iota_dimension", 0, "q", 0),
    )),
    "StablehloDotGeneralOptions": (1, 12, (
        ("lhs_batching_dimensions", 0, "[q", 0), ("rhs_batching_dimensions", 1, "[q", 0),
        ("lhs_contracting_dimensions", 2, "[q", 0), ("rhs_contracting_dimensions", 3, "[q", 0),
        ("precision_config", 4, "[StablehloPrecisionConfig", 0),
    )),
    "StablehloReduceWindowOptions": (1, 13, (
        ("window_dimensions", 0, "[q", 0), ("window_strides", 1, "[q", 0), ("base_dilations", 2, "[q", 0),
        ("window_dilations", 3, "[q", 0), ("padding", 4, "[q", 0), ("body_subgraph_index", 5, "i", 0),
    )),
    "StablehloSortOptions": (1, 14, (
        ("dimension", 0, "q", 0), ("is_stable", 1, "?", 0), ("comparator_subgraph_index", 2, "i", 0),
    )),
    "StablehloWhileOptions": (1, 15, (
        ("cond_subgraph_index", 0, "i", 0), ("body_subgraph_index", 1, "i", 0),
    )),
    "StablehloGatherOptions": (1, 16, (
        ("offset_dims", 0, "[q", 0), ("collapsed_slice_dims", 1, "[q", 0), ("start_index_map", 2, "[q", 0),
        ("index_vector_dim", 3, "q", 0), ("slice_sizes", 4, "[q", 0), ("indices_are_sorted", 5, "?", 0),
    )),
    "StablehloTransposeOptions": (1, 17, (
        ("permutation", 0, "[q", 0),
    )),
    "StablehloRngBitGeneratorOptions": (1, 19, (
        ("algorithm", 0, "RngAlgorithm", 0),
    )),
    "ReduceWindowOptions": (1, 20, (
        ("reduce_function", 0, "ReduceWindowFunction", 0),
    )),
    "StableHLOCompositeOptions": (1, 21, (
        ("name", 0, "string", 0), ("decomposition_subgraph_index", 1, "i", 0), ("composite_attributes", 2, "[B", 0),
        ("composite_attributes_format", 3, "CustomOptionsFormat", 0), ("version", 4, "i", 0),
    )),
    "StablehloCaseOptions": (1, 23, (
        ("branch_subgraph_indices", 0, "[i", 0),
    )),
}
