namespace Sard;

/// <summary>
/// Pairs ONNX's element types with .NET's, for code that learns the type as it runs.
/// </summary>
internal abstract class Element(TensorElementType type, Type managedType)
{
    private static readonly Element[] table =
    [
        new Element<float>(TensorElementType.Float),
        new Element<byte>(TensorElementType.UInt8),
        new Element<sbyte>(TensorElementType.Int8),
        new Element<ushort>(TensorElementType.UInt16),
        new Element<short>(TensorElementType.Int16),
        new Element<int>(TensorElementType.Int32),
        new Element<long>(TensorElementType.Int64),
        new Element<string>(TensorElementType.String),
        new Element<bool>(TensorElementType.Bool),
        new Element<Float16>(TensorElementType.Float16),
        new Element<Half>(TensorElementType.Float16),
        new Element<double>(TensorElementType.Double),
        new Element<uint>(TensorElementType.UInt32),
        new Element<ulong>(TensorElementType.UInt64),
        new Element<System.Numerics.Complex>(TensorElementType.Complex128),
        new Element<BFloat16>(TensorElementType.BFloat16),
    ];

    public TensorElementType OnnxType => type;

    public Type ManagedType => managedType;

    public static Element Find(TensorElementType type) =>
        Array.Find(table, row => row.OnnxType == type) ?? throw new OnnxRuntimeException(
            ErrorCode.NotImplemented, $"the element type {type} has no .NET type");

    /// <summary>Copies a tensor of this type to a <see cref="DenseTensor{T}"/>.</summary>
    public abstract object ReadTensor(OrtValue tensor);

    /// <summary>Copies a map with values of this type to a dictionary.</summary>
    public abstract object ReadMap(OrtValue keys, OrtValue values);

    protected static Element? Find(Type type) => Array.Find(table, row => row.ManagedType == type);
}
