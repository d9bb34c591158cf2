using System.Runtime.CompilerServices;

namespace Sard;

/// <summary>
/// Reads a caller's collection by position, since enumerating it through an interface allocates.
/// An array is read directly, which is several times faster than through its interfaces.
/// </summary>
internal readonly struct Indexed<T>
{
    private readonly T[]? array;
    private readonly IReadOnlyList<T>? list;

    // Inlined, the casts know T, and need not look it up.
    [MethodImpl(MethodImplOptions.AggressiveInlining)]
    public Indexed(IReadOnlyCollection<T> items,
                   [CallerArgumentExpression(nameof(items))] string? name = null)
    {
        ArgumentNullException.ThrowIfNull(items, name);
        array = items as T[];
        if (array is null) list = items as IReadOnlyList<T> ?? items.ToArray();
        Count = array?.Length ?? list!.Count;
    }

    public int Count { get; }

    public T this[int index] => array is not null ? array[index] : list![index];
}
