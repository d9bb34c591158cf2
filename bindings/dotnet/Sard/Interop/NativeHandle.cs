using System.Runtime.InteropServices;

namespace Sard.Interop;

/// <summary>A resource that is freed once it is disposed of and its last lease has ended.</summary>
/// <param name="owner">The public type to name when the resource is used too late.</param>
internal abstract class NativeHandle(string owner) : SafeHandle(0, ownsHandle: true)
{
    // SafeHandle alone would go on granting leases for as long as an older one lasts.
    private volatile bool disposed;

    public override bool IsInvalid => handle == 0;

    public void ThrowIfDisposed()
    {
        if (disposed) throw new ObjectDisposedException(owner);
    }

    public Lease Lease()
    {
        ThrowIfDisposed();
        return new Lease(this);
    }

    protected override void Dispose(bool disposing)
    {
        disposed = true;
        base.Dispose(disposing);
    }
}
