namespace Sard;

/// <summary>What a model declares of an input or output.</summary>
public sealed class NodeMetadata
{
    private readonly TensorElementType element;
    private readonly int[] dimensions;
    private readonly string[] dimensionNames;
    private readonly NodeMetadata? item;

    internal unsafe NodeMetadata(NativeType* type)
    {
        OnnxValueType = OrtValue.Translate(type->Kind);
        element = type->Element;
        dimensions = new int[IsTensor ? Math.Max(type->Rank, 0) : 0];
        dimensionNames = new string[dimensions.Length];
        for (int i = 0; i < dimensions.Length; i++)
        {
            dimensions[i] = int.CreateSaturating(type->Dims[i]);
            dimensionNames[i] = Native.ReadText(type->DimNames[i]);
        }
        if (type->Item != null) item = new NodeMetadata(type->Item);
    }

    /// <summary>The kind of value.</summary>
    public OnnxValueType OnnxValueType { get; }

    /// <summary>Whether the value is a tensor.</summary>
    public bool IsTensor => OnnxValueType == OnnxValueType.ONNX_TYPE_TENSOR;

    /// <summary>Whether the value is a tensor of strings.</summary>
    public bool IsString => IsTensor && element == TensorElementType.String;

    /// <summary>
    /// A tensor's shape, with -1 where it is dynamic. Empty if it is not declared.
    /// </summary>
    public int[] Dimensions => Tensor.dimensions;

    /// <summary>The name of each of a tensor's dimensions, or "".</summary>
    public string[] SymbolicDimensions => Tensor.dimensionNames;

    /// <summary>The type of a tensor's elements.</summary>
    public TensorElementType ElementDataType => Tensor.element;

    /// <summary>The .NET type of a tensor's elements.</summary>
    public Type ElementType => Element.Find(ElementDataType).ManagedType;

    private NodeMetadata Tensor => Expect(OnnxValueType.ONNX_TYPE_TENSOR);

    /// <summary>Describes a sequence.</summary>
    public SequenceMetadata AsSequenceMetadata() =>
        new(Expect(OnnxValueType.ONNX_TYPE_SEQUENCE).item!);

    /// <summary>Describes a map.</summary>
    public MapMetadata AsMapMetadata() => new(element, Expect(OnnxValueType.ONNX_TYPE_MAP).item!);

    /// <summary>Describes an optional.</summary>
    public OptionalMetadata AsOptionalMetadata() =>
        new(Expect(OnnxValueType.ONNX_TYPE_OPTIONAL).item!);

    private NodeMetadata Expect(OnnxValueType kind) => OnnxValueType == kind
        ? this
        : throw OnnxRuntimeException.InvalidArgument(
            $"the type is {OnnxValueType}, expected {kind}");
}
