namespace Sard;

/// <summary>ONNX Runtime's name for <see cref="Half"/>, which serves as well.</summary>
/// <param name="value">The number's bits.</param>
public readonly record struct Float16(ushort value)
{
    /// <summary>Rounds to the nearest, with ties to even.</summary>
    public static explicit operator Float16(float number) =>
        new(BitConverter.HalfToUInt16Bits((Half)number));

    /// <summary>Widens exactly.</summary>
    public static explicit operator float(Float16 number) => number.ToFloat();

    /// <summary>Widens exactly.</summary>
    public float ToFloat() => (float)BitConverter.UInt16BitsToHalf(value);
}
