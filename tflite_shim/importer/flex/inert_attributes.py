"""The attributes that have no effect here. Any other that a converter has not read makes its operator be refused."""

from __future__ import annotations

from tflite_shim.file.flex_attributes import TYPE_ATTRIBUTE, Attribute

_OPERATORS_BY_ATTRIBUTES = {
    # They count operands or results, which the operator itself lists.
    "N": "AddN Concat ConcatOffset ConcatV2 DynamicStitch Einsum ParallelDynamicStitch ShapeN StringJoin",
    "num": "Unpack",
    "num_partitions": "DynamicPartition",
    "num_row_partition_tensors": "RaggedTensorToTensor",
    "num_split": "Split SplitV",
    "OUTPUT_RAGGED_RANK PARAMS_RAGGED_RANK": "RaggedGather",
    "RAGGED_RANK": "RaggedTensorToSparse RaggedTensorToVariant",
    # They promise shapes that the operands show.
    "input_ragged_rank": "RaggedTensorFromVariant",
    "output_shapes": "OptionalGetValue",
    "shape": "PlaceholderWithDefault",
    # The converter leaves it behind when it makes an Identity of a Cast to the same type.
    "Truncate": "Identity",
    # The positions say all.
    "ksize padding strides": "MaxPoolGradWithArgmax",
    # They serve the making of gradients.
    "grad_a grad_b": "MatMul",
    "grad_x grad_y": "BatchMatMul BatchMatMulV2 BatchMatMulV3",
    "message": "PreventGradient",
    "sparse_gradient": "SparseSegment*",
    # They choose devices, locks, shards and names.
    "allowed_devices debug_name": "VarHandleOp",
    "preferred_shard": "Restore RestoreSlice",
    "use_cudnn_on_gpu": "Conv2D*",
    "use_locking": "Resource*",
    # They allow less than is always done: memory is zeroed, indices are checked, and the best come first.
    "init": "Empty",
    "sorted": "TopKV2",
    "validate_indices": "DenseToDenseSetOperation Gather ResourceGather",
    # Nothing is printed.
    "end output_stream": "PrintV2",
    "first_n message summarize": "Print",
}
_INERT = {
    (name, attribute)
    for attributes, names in _OPERATORS_BY_ATTRIBUTES.items()
    for name in names.split()
    for attribute in attributes.split()
}


def is_inert(operator: str, name: str, attribute: Attribute) -> bool:
    """Types are those of the file's tensors. A leading underscore marks a note for TensorFlow's own graph passes."""
    if name.startswith("_") or (attribute.kind in ("type", "") and TYPE_ATTRIBUTE.fullmatch(name)):
        return True
    return (operator, name) in _INERT or any((f"{operator[:end]}*", name) in _INERT for end in range(len(operator) + 1))
