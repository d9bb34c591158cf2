namespace Sard;

/// <summary>A tensor's type and shape.</summary>
/// <param name="ElementDataType">The type of its elements.</param>
/// <param name="Shape">Its dimensions.</param>
/// <param name="ElementCount">The product of its dimensions.</param>
public readonly record struct OrtTensorTypeAndShapeInfo(TensorElementType ElementDataType,
                                                        long[] Shape, long ElementCount)
{
    /// <summary>The tensor's rank.</summary>
    public int DimensionsCount => Shape.Length;

    /// <summary>Whether the elements are strings.</summary>
    public bool IsString => ElementDataType == TensorElementType.String;
}
