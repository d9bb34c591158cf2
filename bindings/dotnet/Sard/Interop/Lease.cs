namespace Sard.Interop;

/// <summary>Keeps a resource from being freed. The default holds nothing.</summary>
internal readonly struct Lease : IDisposable
{
    private readonly NativeHandle? handle;

    public Lease(NativeHandle handle)
    {
        bool added = false;
        handle.DangerousAddRef(ref added);
        this.handle = handle;
    }

    public bool IsHeld => handle is not null;

    public nint Pointer => handle?.DangerousGetHandle() ?? 0;

    /// <summary>
    /// Takes another lease on the same resource, even if it has been disposed of.
    /// </summary>
    public Lease Duplicate() => handle is null ? default : new Lease(handle);

    public void Dispose() => handle?.DangerousRelease();
}
