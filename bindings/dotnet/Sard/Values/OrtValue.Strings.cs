using System.Runtime.CompilerServices;
using System.Text;
using System.Text.Unicode;

namespace Sard;

// String tensors. Text is encoded straight into the tensor's memory, which keeps the room that each
// element has had, so refilling a tensor allocates nothing on either side.
public sealed unsafe partial class OrtValue
{
    /// <summary>Creates a tensor of empty strings, to be filled and refilled.</summary>
    public static OrtValue CreateTensorWithEmptyStrings(OrtAllocator allocator, long[] shape) =>
        CreateAllocatedTensorValue(allocator, TensorElementType.String, shape);

    /// <summary>Creates a tensor with a copy of the strings.</summary>
    public static OrtValue CreateFromStringTensor(Tensor<string> tensor)
    {
        ArgumentNullException.ThrowIfNull(tensor);
        return tensor.ToOrtValue();
    }

    /// <summary>Sets all elements, faster than one at a time. ONNX Runtime lacks this.</summary>
    public void StringTensorSetElements(ReadOnlySpan<string> strings)
    {
        HostData(TensorElementType.String);
        if (strings.Length != count)
            throw Mismatch("the number of strings is", strings.Length, count);
        using Lease lease = Handle.Lease();
        Encode(lease.Pointer, strings);
    }

    /// <summary>Sets an element. A lone surrogate becomes U+FFFD.</summary>
    public void StringTensorSetElementAt(ReadOnlySpan<char> str, int index)
    {
        using Lease lease = LeaseString(index);
        NativeError error;
        Encode(lease.Pointer, index, str, &error);
    }

    /// <summary>Sets an element. A lone surrogate becomes U+FFFD.</summary>
    public void StringTensorSetElementAt(ReadOnlyMemory<char> rom, int index) =>
        StringTensorSetElementAt(rom.Span, index);

    /// <summary>Sets an element to UTF-8 bytes, which are not checked.</summary>
    public void StringTensorSetElementAt(ReadOnlySpan<byte> utf8Bytes, int index)
    {
        using Lease lease = LeaseString(index);
        NativeError error;
        utf8Bytes.CopyTo(Resize(lease.Pointer, index, utf8Bytes.Length, &error));
    }

    /// <summary>An element's UTF-8 bytes, valid until the tensor is next changed.</summary>
    public ReadOnlySpan<byte> GetStringElementAsSpan(int index)
    {
        using Lease lease = LeaseString(index);
        return StringBytes(index);
    }

    /// <summary>Decodes an element. Bytes that are not UTF-8 become U+FFFD.</summary>
    public string GetStringElement(int index)
    {
        using Lease lease = LeaseString(index);
        return Encoding.UTF8.GetString(StringBytes(index));
    }

    /// <summary>Decodes an element.</summary>
    public ReadOnlyMemory<char> GetStringElementAsMemory(int index) =>
        GetStringElement(index).AsMemory();

    /// <summary>Decodes all elements.</summary>
    public string[] GetStringTensorAsArray()
    {
        HostData(TensorElementType.String);
        using Lease lease = Handle.Lease();
        var strings = new string[SpanLength(count)];
        for (int i = 0; i < strings.Length; i++)
            strings[i] = Encoding.UTF8.GetString(StringBytes(i));
        return strings;
    }

    private static string NotNull(string? text, int index) =>
        text ?? throw new ArgumentException($"String {index} is null");

    private static void Encode(nint value, ReadOnlySpan<string> strings)
    {
        NativeError error;
        for (int i = 0; i < strings.Length; i++) Encode(value, i, NotNull(strings[i], i), &error);
    }

    // Asking for the most that the text could take, and then shrinking, is faster than counting.
    [MethodImpl(MethodImplOptions.AggressiveInlining)]
    private static void Encode(nint value, int index, ReadOnlySpan<char> text, NativeError* error)
    {
        if (text.Length > ShortText.Longest)
        {
            EncodeLong(value, index, text, error);
            return;
        }
        byte* bytes;
        nuint room = (nuint)text.Length * ShortText.MostBytesInChar;
        error->Check(Native.ResizeShortString(value, (nuint)index, room, &bytes, error));
        nuint length = ShortText.Encode(text, bytes);
        error->Check(Native.ResizeShortString(value, (nuint)index, length, &bytes, error));
    }

    // Apart, so that short text does not pay for the frame of an ordinary native call.
    [MethodImpl(MethodImplOptions.NoInlining)]
    private static void EncodeLong(nint value, int index, ReadOnlySpan<char> text,
                                   NativeError* error)
    {
        int room = Ascii.IsValid(text)
            ? text.Length
            : SpanLength((long)ShortText.MostBytesInChar * text.Length);
        Utf8.FromUtf16(text, Resize(value, index, room, error), out _, out int length);
        if (length < room) Resize(value, index, length, error);
    }

    private static Span<byte> Resize(nint value, int index, int length, NativeError* error)
    {
        byte* bytes;
        error->Check(
            Native.sard_tensor_resize_string(value, (nuint)index, (nuint)length, &bytes, error));
        return new Span<byte>(bytes, length);
    }

    [MethodImpl(MethodImplOptions.AggressiveInlining)]
    private Lease LeaseString(int index)
    {
        HostData(TensorElementType.String);
        ArgumentOutOfRangeException.ThrowIfNegative(index);
        ArgumentOutOfRangeException.ThrowIfGreaterThanOrEqual(index, count);
        return Handle.Lease();
    }

    private ReadOnlySpan<byte> StringBytes(int index)
    {
        NativeString text = ((NativeString*)tensor.Data)[index];
        return new ReadOnlySpan<byte>(text.Bytes, SpanLength((long)text.Length));
    }
}
