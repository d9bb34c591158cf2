namespace Sard.Tensors;

/// <summary>A tensor over one block of managed memory.</summary>
public sealed class DenseTensor<T> : Tensor<T>
{
    /// <summary>Creates a vector of zeros.</summary>
    public DenseTensor(int length) : this([length]) { }

    /// <summary>Creates a tensor of zeros.</summary>
    public DenseTensor(ReadOnlySpan<int> dimensions) : base(dimensions) => Elements = new T[Length];

    /// <summary>Creates a tensor over memory, without copying it.</summary>
    public DenseTensor(Memory<T> memory, ReadOnlySpan<int> dimensions) : base(dimensions)
    {
        if (memory.Length != Length)
            throw new ArgumentException(
                $"The memory has {memory.Length} elements, but the shape " +
                $"[{string.Join(", ", dimensions.ToArray())}] has {Length}");
        Elements = memory;
    }

    /// <summary>The elements.</summary>
    public Memory<T> Buffer => Elements;
}
