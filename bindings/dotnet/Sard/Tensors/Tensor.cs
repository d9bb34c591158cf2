using System.Collections;

namespace Sard.Tensors;

/// <summary>A managed array with a shape, whose last axis is the fastest.</summary>
public abstract class Tensor<T> : IReadOnlyList<T>, IManagedValue
{
    private readonly int[] dimensions, strides;

    private protected Tensor(ReadOnlySpan<int> dimensions)
    {
        this.dimensions = dimensions.ToArray();
        strides = new int[dimensions.Length];
        int length = 1;
        for (int axis = dimensions.Length - 1; axis >= 0; axis--)
        {
            ArgumentOutOfRangeException.ThrowIfNegative(dimensions[axis]);
            strides[axis] = length;
            length = checked(length * dimensions[axis]);
        }
        Length = length;
    }

    /// <summary>The size of each axis.</summary>
    public ReadOnlySpan<int> Dimensions => dimensions;

    /// <summary>The distance in elements between neighbours on each axis.</summary>
    public ReadOnlySpan<int> Strides => strides;

    /// <summary>The number of axes.</summary>
    public int Rank => dimensions.Length;

    /// <summary>The number of elements.</summary>
    public long Length { get; }

    int IReadOnlyCollection<T>.Count => (int)Length;

    private protected Memory<T> Elements { get; init; }

    /// <summary>The element at these indices. Those left off the end are 0.</summary>
    public ref T this[params int[] indices] => ref this[indices.AsSpan()];

    /// <summary>The element at these indices. Those left off the end are 0.</summary>
    public ref T this[ReadOnlySpan<int> indices] => ref Elements.Span[Offset(indices)];

    // The overloads for the usual ranks spare each access an array.

    /// <summary>An element of a vector.</summary>
    public ref T this[int i] => ref Elements.Span[Offset([i])];

    /// <summary>An element of a matrix.</summary>
    public ref T this[int i, int j] => ref Elements.Span[Offset([i, j])];

    /// <summary>An element of a tensor of rank 3.</summary>
    public ref T this[int i, int j, int k] => ref Elements.Span[Offset([i, j, k])];

    /// <summary>An element of a tensor of rank 4.</summary>
    public ref T this[int i, int j, int k, int l] => ref Elements.Span[Offset([i, j, k, l])];

    T IReadOnlyList<T>.this[int index] => GetValue(index);

    /// <summary>The element at a position in memory.</summary>
    public T GetValue(int index) => Elements.Span[index];

    /// <summary>Sets the element at a position in memory.</summary>
    public void SetValue(int index, T value) => Elements.Span[index] = value;

    /// <summary>Sets every element.</summary>
    public void Fill(T value) => Elements.Span.Fill(value);

    /// <summary>The same memory with another shape.</summary>
    public Tensor<T> Reshape(ReadOnlySpan<int> dimensions) =>
        new DenseTensor<T>(Elements, dimensions);

    /// <summary>A copy.</summary>
    public Tensor<T> Clone() => ToDenseTensor();

    /// <summary>A copy.</summary>
    public DenseTensor<T> ToDenseTensor() => new(Elements.ToArray(), dimensions);

    /// <summary>The elements in the order of memory.</summary>
    public IEnumerator<T> GetEnumerator()
    {
        for (int i = 0; i < Length; i++) yield return GetValue(i);
    }

    IEnumerator IEnumerable.GetEnumerator() => GetEnumerator();

    OrtValue IManagedValue.ToOrtValue() => ToOrtValue();

    internal OrtValue ToOrtValue() =>
        OrtValue.CopyOf(Elements.Span, Array.ConvertAll(dimensions, Convert.ToInt64));

    private int Offset(scoped ReadOnlySpan<int> indices)
    {
        if (indices.Length > Rank) throw Outside(indices);
        int offset = 0;
        for (int axis = 0; axis < indices.Length; axis++)
        {
            if ((uint)indices[axis] >= (uint)dimensions[axis]) throw Outside(indices);
            offset += indices[axis] * strides[axis];
        }
        return offset;
    }

    private IndexOutOfRangeException Outside(ReadOnlySpan<int> indices) =>
        new($"[{string.Join(", ", indices.ToArray())}] is not an element of a tensor of shape " +
            $"[{string.Join(", ", dimensions)}]");
}
