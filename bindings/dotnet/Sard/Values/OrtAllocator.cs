namespace Sard;

/// <summary>Where new tensors are put. It holds no resource.</summary>
public sealed class OrtAllocator : IDisposable
{
    /// <summary>Puts tensors on a device. They do not depend on the session.</summary>
    public OrtAllocator(InferenceSession session, OrtMemoryInfo memInfo) : this(memInfo) { }

    private OrtAllocator(OrtMemoryInfo memInfo) =>
        Info = memInfo ?? throw new ArgumentNullException(nameof(memInfo));

    /// <summary>Puts tensors on the CPU.</summary>
    public static OrtAllocator DefaultInstance { get; } = new(OrtMemoryInfo.DefaultInstance);

    /// <summary>The device.</summary>
    public OrtMemoryInfo Info { get; }

    /// <summary>Has no effect.</summary>
    public void Dispose() { }
}
