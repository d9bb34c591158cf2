namespace Sard;

// Sequences, maps and optionals.
public sealed unsafe partial class OrtValue
{
    /// <summary>Receives an item of a sequence, which is disposed of afterwards.</summary>
    public delegate void SequenceElementVisitor(OrtValue ortValue, int index);

    /// <summary>Receives a map's two tensors, which are disposed of afterwards.</summary>
    public delegate void MapVisitor(OrtValue keys, OrtValue values);

    /// <summary>
    /// Creates a sequence that takes over the values, and empties the collection.
    /// </summary>
    public static OrtValue CreateSequence(ICollection<OrtValue> ortValues)
    {
        ArgumentNullException.ThrowIfNull(ortValues);
        if (ortValues.IsReadOnly)
            throw new ArgumentException("The collection cannot be emptied", nameof(ortValues));
        OrtValue sequence = Contain(Kind.Sequence, ortValues);
        foreach (OrtValue item in ortValues) item.Dispose();
        ortValues.Clear();
        return sequence;
    }

    /// <summary>
    /// Creates a map that takes over two tensors, and sets both variables to null.
    /// </summary>
    public static OrtValue CreateMap(ref OrtValue keys, ref OrtValue values)
    {
        OrtValue map = Contain(Kind.Map, [keys, values]);
        keys.Dispose();
        values.Dispose();
        keys = values = null!;
        return map;
    }

    /// <summary>Creates a map with a copy of the keys and values.</summary>
    public static OrtValue CreateMap<TKey, TValue>(TKey[] keys, TValue[] values)
        where TKey : unmanaged where TValue : unmanaged => CopyOfMap(keys, values);

    /// <summary>Creates a map with a copy of the keys and values.</summary>
    public static OrtValue CreateMapWithStringKeys<TValue>(IReadOnlyCollection<string> keys,
                                                           TValue[] values)
        where TValue : unmanaged => CopyOfMap(keys, values);

    /// <summary>Creates a map with a copy of the keys and values.</summary>
    public static OrtValue CreateMapWithStringValues<TKey>(TKey[] keys,
                                                           IReadOnlyCollection<string> values)
        where TKey : unmanaged => CopyOfMap(keys, values);

    /// <summary>The length of a sequence, 2 for a map, and 0 for an empty optional.</summary>
    public int GetValueCount()
    {
        using Lease lease = LeaseContainer();
        return Items(lease.Pointer).Length;
    }

    /// <summary>An item of a sequence, or a map's keys (0) or values (1).</summary>
    public OrtValue GetValue(int index, OrtAllocator allocator)
    {
        using Lease lease = LeaseContainer();
        ReadOnlySpan<nint> items = Items(lease.Pointer);
        ArgumentOutOfRangeException.ThrowIfNegative(index);
        ArgumentOutOfRangeException.ThrowIfGreaterThanOrEqual(index, items.Length);
        using var item = new OrtValue(Native.sard_value_retain(items[index]), Handle.Pins);
        // A tensor is copied, since the caller may change it and maps share their keys.
        return item.IsTensor ? item.Copy(allocator) : item.Share();
    }

    /// <summary>Shows the visitor each item of a sequence.</summary>
    public void ProcessSequence(SequenceElementVisitor visitor, OrtAllocator allocator)
    {
        ArgumentNullException.ThrowIfNull(visitor);
        Expect(OnnxValueType.ONNX_TYPE_SEQUENCE);
        for (int i = 0, length = GetValueCount(); i < length; i++)
        {
            using OrtValue item = GetValue(i, allocator);
            visitor(item, i);
        }
    }

    /// <summary>Shows the visitor a map's keys and values.</summary>
    public void ProcessMap(MapVisitor visitor, OrtAllocator allocator)
    {
        ArgumentNullException.ThrowIfNull(visitor);
        Expect(OnnxValueType.ONNX_TYPE_MAP);
        using OrtValue keys = GetValue(0, allocator), values = GetValue(1, allocator);
        visitor(keys, values);
    }

    /// <summary>Takes a reference to a run's result. A full optional gives what it holds.</summary>
    internal static OrtValue FromOutput(nint value)
    {
        if (Native.sard_value_kind(value) == Kind.Optional && Items(value) is [nint item])
            value = item;
        return new OrtValue(Native.sard_value_retain(value), []);
    }

    internal static OrtValue CopyOfMap<TKey, TValue>(IEnumerable<TKey> keys,
                                                     IEnumerable<TValue> values)
    {
        static OrtValue Vector<T>(T[] items) => CopyOf<T>(items, [items.Length]);
        using OrtValue keyTensor = Vector(keys.ToArray()), valueTensor = Vector(values.ToArray());
        return Contain(Kind.Map, [keyTensor, valueTensor]);
    }

    private static OrtValue Contain(Kind kind, ICollection<OrtValue> items)
    {
        using var leases = new DisposableList<Lease>(items.Count);
        var pins = new List<Lease>();
        foreach (OrtValue item in items)
        {
            ArgumentNullException.ThrowIfNull(item);
            leases.Add(item.Handle.Lease());
            pins.AddRange(item.Handle.Pins);
        }
        fixed (nint* pointers = leases.Select(lease => lease.Pointer).ToArray())
        {
            nint value;
            NativeError error;
            Status status =
                Native.sard_container_create(kind, pointers, (nuint)leases.Count, &value, &error);
            error.Check(status);
            return new OrtValue(value, [.. pins]);
        }
    }

    private static ReadOnlySpan<nint> Items(nint container)
    {
        nuint length;
        nint* items = Native.sard_container_items(container, &length);
        return new ReadOnlySpan<nint>(items, SpanLength((long)length));
    }

    private Lease LeaseContainer()
    {
        if (!IsTensor) return Handle.Lease();
        Handle.ThrowIfDisposed();
        throw OnnxRuntimeException.InvalidArgument("the value is a tensor, expected a container");
    }

    private OrtValue Copy(OrtAllocator allocator)
    {
        using Lease lease = Handle.Lease();
        OrtValue copy =
            CreateAllocatedTensorValue(allocator, tensor.Type, GetTensorTypeAndShape().Shape);
        NativeError error;
        Status status = Native.sard_tensor_copy(lease.Pointer, copy.Handle, &error);
        error.Check(status);
        return copy;
    }
}
