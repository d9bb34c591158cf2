namespace Sard;

/// <summary>
/// A tensor, sequence or map in native or pinned memory. Any number of threads may read one at
/// once. A span over it is valid only while the value is reachable and not disposed of.
/// </summary>
public sealed unsafe partial class OrtValue : IDisposable
{
    // What never changes in a tensor, kept here so that reading it takes no native call.
    private readonly NativeTensor tensor;
    private readonly long count = 1;

    private OrtValue(nint value, Lease[] pins)
    {
        Handle = new ValueHandle(value, pins);
        NativeTensor described;
        if (!Native.sard_tensor_describe(value, &described))
        {
            OnnxType = Translate(Native.sard_value_kind(value));
            return;
        }
        tensor = described;
        for (int i = 0; i < tensor.Rank; i++) count *= tensor.Dims[i];
    }

    /// <summary>The kind of value.</summary>
    public OnnxValueType OnnxType { get; } = OnnxValueType.ONNX_TYPE_TENSOR;

    /// <summary>Whether the value is a tensor.</summary>
    public bool IsTensor => OnnxType == OnnxValueType.ONNX_TYPE_TENSOR;

    internal ValueHandle Handle { get; }

    /// <summary>
    /// Creates a tensor over an array, which stays pinned until the value is freed.
    /// </summary>
    public static OrtValue CreateTensorValueFromMemory<T>(T[] data, long[] shape)
        where T : unmanaged
    {
        ArgumentNullException.ThrowIfNull(data);
        return CreateTensorValueFromMemory<T>(OrtMemoryInfo.DefaultInstance, data, shape);
    }

    /// <summary>
    /// Creates a tensor over memory, which stays pinned until the value is freed.
    /// </summary>
    public static OrtValue CreateTensorValueFromMemory<T>(OrtMemoryInfo memoryInfo,
                                                          Memory<T> memory, long[] shape)
        where T : unmanaged
    {
        if (memoryInfo is { Device.Kind: not DeviceKind.Cpu })
            throw Mismatch("managed memory is said to be on", memoryInfo.Name, DeviceKind.Cpu);
        using var pin = new PinHandle(memory.Pin());
        using Lease lease = pin.Lease();
        return Borrow(memoryInfo, Element<T>.Type, shape, pin.Address,
                      (long)memory.Length * sizeof(T), [lease]);
    }

    /// <summary>Creates a tensor over native memory, which the caller keeps valid.</summary>
    public static OrtValue CreateTensorValueWithData(OrtMemoryInfo memInfo,
                                                     TensorElementType elementType, long[] shape,
                                                     nint dataBufferPtr, long bufferLengthInBytes)
    {
        if (elementType == TensorElementType.String)
            throw OnnxRuntimeException.InvalidArgument("a string tensor must own its memory");
        return Borrow(memInfo, elementType, shape, (void*)dataBufferPtr,
                      dataBufferPtr == 0 ? 0 : bufferLengthInBytes, []);
    }

    /// <summary>Creates a tensor with uninitialised memory of its own.</summary>
    public static OrtValue CreateAllocatedTensorValue(OrtAllocator allocator,
                                                      TensorElementType elementType, long[] shape)
    {
        ArgumentNullException.ThrowIfNull(allocator);
        return Create(allocator.Info, elementType, shape, null, []);
    }

    /// <summary>The tensor's elements, without copying them.</summary>
    public ReadOnlySpan<T> GetTensorDataAsSpan<T>() where T : unmanaged => Elements<T>();

    /// <summary>The tensor's elements, to be changed in place.</summary>
    public Span<T> GetTensorMutableDataAsSpan<T>() where T : unmanaged => Elements<T>();

    /// <summary>The bytes of a tensor of any type but strings.</summary>
    public Span<byte> GetTensorMutableRawData() =>
        new(HostData(tensor.Type), SpanLength(GetTensorSizeInBytes()));

    /// <summary>The size of a tensor of any type but strings.</summary>
    public long GetTensorSizeInBytes()
    {
        Expect(OnnxValueType.ONNX_TYPE_TENSOR);
        return tensor.Type == TensorElementType.String
            ? throw OnnxRuntimeException.InvalidArgument("a string tensor has no raw bytes")
            : count * (long)Native.sard_element_size(tensor.Type);
    }

    /// <summary>The tensor's type and shape.</summary>
    public OrtTensorTypeAndShapeInfo GetTensorTypeAndShape()
    {
        using Lease lease = Handle.Lease();
        Expect(OnnxValueType.ONNX_TYPE_TENSOR);
        return new(tensor.Type, new Span<long>(tensor.Dims, tensor.Rank).ToArray(), count);
    }

    /// <summary>Where the tensor lives.</summary>
    public OrtMemoryInfo GetTensorMemoryInfo()
    {
        Expect(OnnxValueType.ONNX_TYPE_TENSOR);
        return new OrtMemoryInfo(tensor.Device);
    }

    /// <summary>Frees the value, once no run, binding or container uses it.</summary>
    public void Dispose() => Handle.Dispose();

    internal static OnnxValueType Translate(Kind kind) => kind switch
    {
        Kind.Tensor => OnnxValueType.ONNX_TYPE_TENSOR,
        Kind.Sequence => OnnxValueType.ONNX_TYPE_SEQUENCE,
        Kind.Map => OnnxValueType.ONNX_TYPE_MAP,
        _ => OnnxValueType.ONNX_TYPE_OPTIONAL,
    };

    /// <summary>Copies numbers or strings into a new tensor.</summary>
    internal static OrtValue CopyOf<T>(Span<T> items, long[] shape)
    {
        OrtValue value = Create(OrtMemoryInfo.DefaultInstance, Element<T>.Type, shape, null, []);
        if (typeof(T) != typeof(string)) items.CopyTo(value.Elements<T>());
        else
            for (int i = 0; i < items.Length; i++)
                value.StringTensorSetElementAt(NotNull(items[i] as string, i), i);
        return value;
    }

    /// <summary>Copies numbers or strings out of a tensor.</summary>
    internal T[] ToArray<T>()
    {
        if (typeof(T) == typeof(string)) return (T[])(object)GetStringTensorAsArray();
        using Lease lease = Handle.Lease();
        return Elements<T>().ToArray();
    }

    /// <summary>The same native value, to be disposed of separately.</summary>
    internal OrtValue Share()
    {
        using Lease lease = Handle.Lease();
        return new OrtValue(Native.sard_value_retain(lease.Pointer), Handle.Pins);
    }

    private static OrtValue Create(OrtMemoryInfo memoryInfo, TensorElementType type, long[] shape,
                                   void* data, Lease[] pins)
    {
        ArgumentNullException.ThrowIfNull(memoryInfo);
        ArgumentNullException.ThrowIfNull(shape);
        fixed (long* dims = shape)
        {
            var wanted = new NativeTensor
            {
                Type = type,
                Rank = shape.Length,
                Dims = dims,
                Data = data,
                Device = memoryInfo.Device,
            };
            nint value;
            NativeError error;
            Status status = Native.sard_tensor_create(&wanted, &value, &error);
            error.Check(status);
            return new OrtValue(value, pins);
        }
    }

    private static OrtValue Borrow(OrtMemoryInfo memoryInfo, TensorElementType type, long[] shape,
                                   void* data, long size, Lease[] pins)
    {
        OrtValue value = Create(memoryInfo, type, shape, data, pins);
        long needed = value.GetTensorSizeInBytes();
        if (size >= needed) return value;
        value.Dispose();
        throw OnnxRuntimeException.InvalidArgument(
            $"the memory has {size} bytes, but {type}[{string.Join(", ", shape)}] takes {needed}");
    }

    private static int SpanLength(long length) => length <= int.MaxValue
        ? (int)length
        : throw Mismatch("a span's length would be", length, "at most 2^31 - 1");

    private Span<T> Elements<T>() => new(HostData(Element<T>.Type), SpanLength(count));

    private void* HostData(TensorElementType type)
    {
        Expect(OnnxValueType.ONNX_TYPE_TENSOR);
        if (tensor.Type != type) throw Mismatch("the tensor's type is", tensor.Type, type);
        if (tensor.Device.Kind != DeviceKind.Cpu)
            throw Mismatch("the tensor's device is", tensor.Device.Kind, DeviceKind.Cpu);
        return tensor.Data;
    }

    private void Expect(OnnxValueType kind)
    {
        Handle.ThrowIfDisposed();
        if (OnnxType != kind) throw Mismatch("the value is", OnnxType, kind);
    }

    private static OnnxRuntimeException Mismatch(string subject, object found, object expected) =>
        OnnxRuntimeException.InvalidArgument($"{subject} {found}, expected {expected}");
}
