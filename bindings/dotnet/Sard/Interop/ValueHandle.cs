namespace Sard.Interop;

/// <summary>Owns a reference to a SardValue, and leases on the pinned memory under it.</summary>
internal sealed class ValueHandle : NativeHandle
{
    public ValueHandle() : base(nameof(OrtValue)) { }

    /// <summary>Takes over the reference, and takes leases of its own on the pins.</summary>
    public ValueHandle(nint value, Lease[] pins) : this()
    {
        SetHandle(value);
        if (pins.Length > 0) Pins = Array.ConvertAll(pins, pin => pin.Duplicate());
    }

    public Lease[] Pins { get; } = [];

    protected override bool ReleaseHandle()
    {
        Native.sard_value_free(handle);
        foreach (Lease pin in Pins) pin.Dispose();
        return true;
    }
}
