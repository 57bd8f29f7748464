"""TensorFlow's operators, and MediaPipe's that are built like them, decomposed onto the IR.

A module is imported only for a model that has one of its operators.
"""

_FLEX_OPERATORS = {
    "algebra": """
        BatchMatMul BatchMatMulV2 BatchMatMulV3 Cholesky Cross Diag DiagPart Einsum LogMatrixDeterminant MatMul
        MatrixBandPart MatrixDeterminant MatrixDiag MatrixDiagPart MatrixDiagPartV2 MatrixDiagPartV3 MatrixDiagV2
        MatrixDiagV3 MatrixInverse MatrixSetDiag MatrixSetDiagV2 MatrixSetDiagV3 MatrixSolve MatrixTriangularSolve Qr
        SelfAdjointEigV2 Svd
    """,
    "assertions": "Assert CheckNumerics CheckNumericsV2 NoOp Print PrintV2",
    "checkpoints": "Restore RestoreSlice RestoreV2 Save SaveSlices SaveV2",
    "colors": "AdjustContrastv2 AdjustHue AdjustSaturation HSVToRGB RGBToHSV",
    "complex_numbers": "Angle Complex ComplexAbs Conj ConjugateTranspose Imag Real",
    "convolution": """
        Conv2D Conv2DBackpropFilter Conv2DBackpropInput Conv3D Conv3DBackpropFilterV2 Conv3DBackpropInputV2
        DepthwiseConv2dNative DepthwiseConv2dNativeBackpropFilter DepthwiseConv2dNativeBackpropInput Dilation2D
        ExtractImagePatches ExtractVolumePatches
    """,
    "detection": """
        CombinedNonMaxSuppression NonMaxSuppressionV2 NonMaxSuppressionV3 NonMaxSuppressionV4 NonMaxSuppressionV5
        NonMaxSuppressionWithOverlaps
    """,
    "elementwise": """
        Abs Acos Acosh Add AddN AddV2 ApproximateEqual Asin Asinh Atan Atan2 Atanh BiasAdd BiasAddV1 BitwiseAnd
        BitwiseOr BitwiseXor Cast Ceil ClipByValue Cos Cosh Digamma Div DivNoNan Elu Equal Erf Erfc Erfinv Exp Expm1
        FakeQuantWithMinMaxArgs FakeQuantWithMinMaxArgsGradient FakeQuantWithMinMaxVars FakeQuantWithMinMaxVarsGradient
        FakeQuantWithMinMaxVarsPerChannel FakeQuantWithMinMaxVarsPerChannelGradient Floor FloorDiv FloorMod Greater
        GreaterEqual Inv Invert IsFinite IsInf IsNan LeakyRelu LeftShift Less LessEqual Lgamma Log Log1p LogicalAnd
        LogicalNot LogicalOr Maximum Minimum Mod Mul MulNoNan Ndtri Neg NotEqual Pow RealDiv Reciprocal Relu Relu6
        RightShift Rint Round Rsqrt Select SelectV2 Selu Sigmoid Sign Sin Sinh Softplus Softsign Sqrt Square
        SquaredDifference Sub Tan Tanh TruncateDiv TruncateMod Xdivy Xlog1py Xlogy
    """,
    "examples": "ParseExample ParseExampleV2 ParseSingleExample",
    "gradients": """
        BiasAddGrad BroadcastGradientArgs EluGrad FusedBatchNorm FusedBatchNormGrad FusedBatchNormGradV2
        FusedBatchNormGradV3 FusedBatchNormV2 FusedBatchNormV3 InvGrad LeakyReluGrad ReciprocalGrad Relu6Grad ReluGrad
        RsqrtGrad SeluGrad SigmoidGrad SoftmaxCrossEntropyWithLogits SoftplusGrad SoftsignGrad
        SparseSoftmaxCrossEntropyWithLogits SqrtGrad TanhGrad
    """,
    "indexing": """
        Bincount DenseBincount DynamicPartition DynamicStitch Gather GatherNd GatherV2 InplaceAdd InplaceSub
        InplaceUpdate InvertPermutation ListDiff OneHot ParallelDynamicStitch ScatterNd SegmentMax SegmentMean
        SegmentMin SegmentProd SegmentSum SparseSegmentMean SparseSegmentMeanGrad SparseSegmentMeanGradV2
        SparseSegmentMeanWithNumSegments SparseSegmentSqrtN SparseSegmentSqrtNGrad SparseSegmentSqrtNGradV2
        SparseSegmentSqrtNWithNumSegments SparseSegmentSum SparseSegmentSumGrad SparseSegmentSumGradV2
        SparseSegmentSumWithNumSegments SparseToDense TensorScatterAdd TensorScatterMax TensorScatterMin
        TensorScatterSub TensorScatterUpdate Unique UniqueWithCounts UnsortedSegmentMax UnsortedSegmentMin
        UnsortedSegmentProd UnsortedSegmentSum Where
    """,
    "lists": """
        EmptyTensorList TensorListConcat TensorListConcatV2 TensorListElementShape TensorListFromTensor TensorListGather
        TensorListGetItem TensorListLength TensorListPopBack TensorListPushBack TensorListReserve TensorListResize
        TensorListScatter TensorListScatterIntoExistingList TensorListScatterV2 TensorListSetItem TensorListSplit
        TensorListStack
    """,
    "movement": """
        BatchToSpace BatchToSpaceND Concat ConcatOffset ConcatV2 DeepCopy DepthToSpace Empty EnsureShape Identity
        IdentityN LinSpace MirrorPadGrad OnesLike Pad PlaceholderWithDefault PreventGradient Range Reshape Reverse Roll
        ShapeN Size Snapshot SpaceToBatch SpaceToBatchND SpaceToDepth StopGradient StridedSliceGrad
        TensorStridedSliceUpdate ZerosLike
    """,
    "optimizers": """
        ResourceApplyAdaMax ResourceApplyAdadelta ResourceApplyAdagrad ResourceApplyAdagradV2 ResourceApplyAdam
        ResourceApplyAdamWithAmsgrad ResourceApplyCenteredRMSProp ResourceApplyFtrl ResourceApplyFtrlV2
        ResourceApplyGradientDescent ResourceApplyKerasMomentum ResourceApplyMomentum ResourceApplyRMSProp
        ResourceSparseApplyAdadelta ResourceSparseApplyAdagrad ResourceSparseApplyAdagradV2
        ResourceSparseApplyCenteredRMSProp ResourceSparseApplyFtrl ResourceSparseApplyFtrlV2
        ResourceSparseApplyKerasMomentum ResourceSparseApplyMomentum ResourceSparseApplyRMSProp
    """,
    "optionals": "OptionalFromValue OptionalGetValue OptionalNone",
    "pooling": """
        AvgPool AvgPool3D AvgPool3DGrad AvgPoolGrad MaxPool MaxPool3D MaxPool3DGrad MaxPoolGrad MaxPoolGradV2
        MaxPoolGradWithArgmax MaxPoolV2 MaxPoolWithArgmax
    """,
    "ragged_rows": "RaggedTensorFromVariant RaggedTensorToVariant",
    "random": """
        Multinomial RandomShuffle RandomStandardNormal RandomUniform RandomUniformInt StatelessMultinomial
        StatelessRandomGetAlg StatelessRandomGetKeyCounter StatelessRandomGetKeyCounterAlg StatelessRandomNormal
        StatelessRandomNormalV2 StatelessRandomUniform StatelessRandomUniformFullInt StatelessRandomUniformFullIntV2
        StatelessRandomUniformInt StatelessRandomUniformIntV2 StatelessRandomUniformV2 StatelessTruncatedNormal
        StatelessTruncatedNormalV2 TruncatedNormal
    """,
    "reductions": """
        All Any ArgMax ArgMin Bucketize Cumprod Cumsum CumulativeLogsumexp InTopKV2 LogSoftmax LowerBound LRN Max Mean
        Min Prod Softmax Sum TopKV2 UpperBound
    """,
    "sampling": """
        CropAndResize CropAndResizeGradImage ImageProjectiveTransformV2 ImageProjectiveTransformV3 ResizeArea
        ResizeBicubic ResizeBicubicGrad ResizeBilinear ResizeBilinearGrad ResizeNearestNeighbor
        ResizeNearestNeighborGrad ScaleAndTranslate
    """,
    "signal": """
        AudioSpectrogram CTCBeamSearchDecoder CTCGreedyDecoder DecodeWav EncodeWav FFT FFT2D FFT3D IFFT IFFT2D IFFT3D
        IRFFT IRFFT2D IRFFT3D Mfcc RFFT RFFT2D RFFT3D
    """,
    "sparse": """
        DenseToDenseSetOperation RaggedBincount RaggedGather RaggedRange RaggedTensorToSparse RaggedTensorToTensor
        SparseAdd SparseBincount SparseCross SparseFillEmptyRows SparseReduceSum SparseReorder SparseReshape SparseSlice
        SparseTensorDenseMatMul
    """,
    "tables": """
        HashTableV2 InitializeTableV2 LookupTableFindV2 LookupTableImportV2 LookupTableInsertV2 LookupTableRemoveV2
        LookupTableSizeV2 MutableHashTableV2
    """,
    "text": """
        AsString DecodeBase64 DecodeRaw EncodeBase64 ReduceJoin RegexFullMatch RegexReplace StaticRegexFullMatch
        StaticRegexReplace StringFormat StringJoin StringLength StringLower StringNGrams StringSplit StringSplitV2
        StringStrip StringToHashBucket StringToHashBucketFast StringToHashBucketStrong StringToNumber StringUpper Substr
        UnicodeDecode UnicodeDecodeWithOffsets UnicodeEncode UnsortedSegmentJoin
    """,
    "twins": """
        Bitcast BroadcastArgs BroadcastTo ExpandDims Fill MirrorPad Pack PadV2 Rank ReverseSequence ReverseV2 Shape
        Slice Split SplitV Squeeze StridedSlice Tile Transpose Unpack XlaDynamicUpdateSlice
    """,
    "variables": """
        AssignAddVariableOp AssignSubVariableOp AssignVariableOp ReadVariableOp ResourceGather ResourceGatherNd
        ResourceScatterAdd ResourceScatterDiv ResourceScatterMax ResourceScatterMin ResourceScatterMul
        ResourceScatterNdAdd ResourceScatterNdMax ResourceScatterNdMin ResourceScatterNdSub ResourceScatterNdUpdate
        ResourceScatterSub ResourceScatterUpdate ResourceStridedSliceAssign VarHandleOp VariableShape
    """,
}
MEDIAPIPE_OPERATORS = ("Landmarks2TransformMatrix", "Resampler", "TransformLandmarks", "TransformTensorBilinear")

MODULES = {f"Flex{name}": module for module, names in _FLEX_OPERATORS.items() for name in names.split()}
"""By custom code, the module that holds the converter."""
MODULES |= dict.fromkeys(MEDIAPIPE_OPERATORS, "mediapipe")
