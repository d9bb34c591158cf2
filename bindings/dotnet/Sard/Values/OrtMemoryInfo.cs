namespace Sard;

/// <summary>Where memory lives. It holds no resource.</summary>
public sealed class OrtMemoryInfo : IDisposable
{
    /// <summary>Names a device: "Cpu", "Cuda", or "CudaPinned", which lies on the CPU.</summary>
    public OrtMemoryInfo(string allocatorName, OrtAllocatorType allocatorType, int deviceId,
                         OrtMemType memoryType)
    {
        Device = allocatorName switch
        {
            "Cuda" when memoryType == OrtMemType.Default => new(DeviceKind.Cuda, deviceId),
            "Cuda" or "CudaPinned" or "Cpu" => default,
            _ => throw OnnxRuntimeException.InvalidArgument(
                $"the allocator is '{allocatorName}', expected Cpu, Cuda or CudaPinned"),
        };
    }

    internal OrtMemoryInfo(NativeDevice device) => Device = device;

    /// <summary>The CPU.</summary>
    public static OrtMemoryInfo DefaultInstance { get; } = new(default);

    /// <summary>"Cpu" or "Cuda".</summary>
    public string Name => Device.Kind.ToString();

    /// <summary>The device's number.</summary>
    public int Id => Device.Index;

    internal NativeDevice Device { get; }

    /// <summary>Has no effect.</summary>
    public void Dispose() { }
}
