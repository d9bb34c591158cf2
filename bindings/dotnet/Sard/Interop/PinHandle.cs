using System.Buffers;

namespace Sard.Interop;

/// <summary>Keeps the caller's memory in place while any value refers to it.</summary>
internal sealed class PinHandle(MemoryHandle pin) : NativeHandle(nameof(OrtValue))
{
    public unsafe void* Address => pin.Pointer;

    // Empty memory has no address, but may be pinned all the same.
    public override bool IsInvalid => false;

    protected override bool ReleaseHandle()
    {
        pin.Dispose();
        return true;
    }
}
