using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;

namespace Sard.Tensors;

/// <summary>Copies arrays to tensors of the same shape.</summary>
public static class ArrayTensorExtensions
{
    /// <summary>Copies an array of rank 1.</summary>
    public static DenseTensor<T> ToTensor<T>(this T[] array) => Copy<T>(array);

    /// <summary>Copies an array of rank 2.</summary>
    public static DenseTensor<T> ToTensor<T>(this T[,] array) => Copy<T>(array);

    /// <summary>Copies an array of rank 3.</summary>
    public static DenseTensor<T> ToTensor<T>(this T[,,] array) => Copy<T>(array);

    /// <summary>Copies an array of rank 4.</summary>
    public static DenseTensor<T> ToTensor<T>(this T[,,,] array) => Copy<T>(array);

    private static DenseTensor<T> Copy<T>(Array array)
    {
        ArgumentNullException.ThrowIfNull(array);
        ref T first = ref Unsafe.As<byte, T>(ref MemoryMarshal.GetArrayDataReference(array));
        T[] elements = MemoryMarshal.CreateReadOnlySpan(ref first, array.Length).ToArray();
        return new(elements, [.. Enumerable.Range(0, array.Rank).Select(array.GetLength)]);
    }
}
