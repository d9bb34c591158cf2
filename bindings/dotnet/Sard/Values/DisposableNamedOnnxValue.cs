namespace Sard;

/// <summary>
/// An output of a run. It is copied to managed memory when it is first read, and that copy stays
/// valid after disposal.
/// </summary>
public sealed class DisposableNamedOnnxValue : NamedOnnxValue, IDisposable
{
    private readonly OrtValue value;
    private readonly Lazy<object?> managed;

    internal DisposableNamedOnnxValue(string name, OrtValue value)
        : this(name, value, new Lazy<object?>(() => Read(name, value))) { }

    private DisposableNamedOnnxValue(string name, OrtValue value, Lazy<object?> managed)
        : base(name, value.OnnxType, () => Live(value, managed), () => Convert(value, managed))
    {
        (this.value, this.managed) = (value, managed);
    }

    /// <summary>The type of a tensor's elements.</summary>
    public TensorElementType ElementType => value.GetTensorTypeAndShape().ElementDataType;

    /// <summary>Frees the native value, and a sequence's items.</summary>
    public void Dispose()
    {
        value.Dispose();
        if (managed.IsValueCreated) (managed.Value as IDisposable)?.Dispose();
    }

    private static object? Live(OrtValue value, Lazy<object?> managed)
    {
        value.Handle.ThrowIfDisposed();
        return managed.Value;
    }

    // An output may be fed to another run, after the caller has changed its managed copy.
    private static OrtValue Convert(OrtValue value, Lazy<object?> managed) =>
        (managed.IsValueCreated ? Live(value, managed) : null) switch
        {
            IManagedValue changeable => changeable.ToOrtValue(),
            IEnumerable<NamedOnnxValue> items => CreateFromSequence("", items).ToOrtValue(),
            _ => value.Share(),
        };

    private static object? Read(string name, OrtValue value)
    {
        OrtAllocator allocator = OrtAllocator.DefaultInstance;
        switch (value.OnnxType)
        {
            case OnnxValueType.ONNX_TYPE_TENSOR:
                return ElementOf(value).ReadTensor(value);
            case OnnxValueType.ONNX_TYPE_SEQUENCE:
                var items = new DisposableList<DisposableNamedOnnxValue>(value.GetValueCount());
                value.ProcessSequence((item, _) => items.Add(new(name, item.Share())), allocator);
                return items;
            case OnnxValueType.ONNX_TYPE_MAP:
                using (OrtValue keys = value.GetValue(0, allocator),
                       values = value.GetValue(1, allocator))
                    return ElementOf(values).ReadMap(keys, values);
            default:
                return null;
        }
    }

    private static Element ElementOf(OrtValue tensor) =>
        Element.Find(tensor.GetTensorTypeAndShape().ElementDataType);
}
