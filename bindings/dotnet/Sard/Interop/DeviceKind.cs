namespace Sard.Interop;

/// <summary>SardDeviceKind.</summary>
internal enum DeviceKind
{
    Cpu,
    Cuda,
}
