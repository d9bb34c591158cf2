namespace Sard;

/// <summary>How ONNX Runtime obtains memory. Sard treats both alike.</summary>
public enum OrtAllocatorType
{
    /// <summary>Straight from the device.</summary>
    DeviceAllocator,
    /// <summary>From a pool.</summary>
    ArenaAllocator,
}
