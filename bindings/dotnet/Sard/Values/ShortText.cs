using System.Runtime.CompilerServices;
using System.Text.Unicode;

namespace Sard;

/// <summary>
/// Encodes words as UTF-8. The framework's encoder is faster on long text, but takes longer to
/// start than this does to finish.
/// </summary>
internal static unsafe class ShortText
{
    public const int Longest = 24, MostBytesInChar = 3;

    /// <summary>Returns the count of bytes. The target has room for the most there can be.</summary>
    [MethodImpl(MethodImplOptions.AggressiveInlining)]
    public static nuint Encode(ReadOnlySpan<char> text, byte* target)
    {
        byte* next = target;
        foreach (uint code in text)
        {
            if (code < 0x80)
            {
                *next++ = (byte)code;
                continue;
            }
            if (code < 0x800) *next++ = (byte)(0xC0 | code >> 6);
            else if (char.IsSurrogate((char)code)) return EncodeAny(text, target);
            else
            {
                *next++ = (byte)(0xE0 | code >> 12);
                *next++ = (byte)(0x80 | code >> 6 & 0x3F);
            }
            *next++ = (byte)(0x80 | code & 0x3F);
        }
        return (nuint)(next - target);
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    private static nuint EncodeAny(ReadOnlySpan<char> text, byte* target)
    {
        var room = new Span<byte>(target, MostBytesInChar * text.Length);
        Utf8.FromUtf16(text, room, out _, out int length);
        return (nuint)length;
    }
}
