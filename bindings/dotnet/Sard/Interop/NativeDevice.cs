namespace Sard.Interop;

/// <summary>SardDevice. The default is the CPU.</summary>
internal readonly record struct NativeDevice(DeviceKind Kind, int Index);
