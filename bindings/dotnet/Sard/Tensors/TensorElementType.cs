namespace Sard.Tensors;

/// <summary>The type of a tensor's elements, numbered as in ONNX.</summary>
public enum TensorElementType
{
    /// <summary><see cref="float"/>.</summary>
    Float = 1,
    /// <summary><see cref="byte"/>.</summary>
    UInt8,
    /// <summary><see cref="sbyte"/>.</summary>
    Int8,
    /// <summary><see cref="ushort"/>.</summary>
    UInt16,
    /// <summary><see cref="short"/>.</summary>
    Int16,
    /// <summary><see cref="int"/>.</summary>
    Int32,
    /// <summary><see cref="long"/>.</summary>
    Int64,
    /// <summary>UTF-8 text.</summary>
    String,
    /// <summary><see cref="bool"/>.</summary>
    Bool,
    /// <summary><see cref="Sard.Float16"/> or <see cref="Half"/>.</summary>
    Float16,
    /// <summary><see cref="double"/>.</summary>
    Double,
    /// <summary><see cref="uint"/>.</summary>
    UInt32,
    /// <summary><see cref="ulong"/>.</summary>
    UInt64,
    /// <summary>A pair of floats, for which .NET has no type.</summary>
    Complex64,
    /// <summary><see cref="System.Numerics.Complex"/>.</summary>
    Complex128,
    /// <summary><see cref="Sard.BFloat16"/>.</summary>
    BFloat16,
}
