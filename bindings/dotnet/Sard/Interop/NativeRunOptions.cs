using System.Runtime.InteropServices;

namespace Sard.Interop;

/// <summary>SardRunOptions.</summary>
[StructLayout(LayoutKind.Sequential)]
internal unsafe struct NativeRunOptions
{
    public nuint Size;
    public int* Cancel;
    public nint Observer;
    public nint ObserverUser;
    public NativeDevice* OutputDevices;
}
