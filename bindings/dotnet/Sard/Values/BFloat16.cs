namespace Sard;

/// <summary>The upper half of a <see cref="float"/>.</summary>
/// <param name="value">The number's bits.</param>
public readonly record struct BFloat16(ushort value)
{
    /// <summary>Rounds to the nearest, with ties to even.</summary>
    public static explicit operator BFloat16(float number)
    {
        const ushort QuietNaN = 0x7FC0;
        uint bits = BitConverter.SingleToUInt32Bits(number);
        uint rounded = bits + 0x7FFF + (bits >> 16 & 1);
        return new(float.IsNaN(number) ? QuietNaN : (ushort)(rounded >> 16));
    }

    /// <summary>Widens exactly.</summary>
    public static explicit operator float(BFloat16 number) => number.ToFloat();

    /// <summary>Widens exactly.</summary>
    public float ToFloat() => BitConverter.UInt32BitsToSingle((uint)value << 16);
}
