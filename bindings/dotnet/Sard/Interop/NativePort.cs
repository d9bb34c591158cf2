using System.Runtime.InteropServices;

namespace Sard.Interop;

/// <summary>SardPort.</summary>
[StructLayout(LayoutKind.Sequential)]
internal unsafe struct NativePort
{
    public byte* Name;
    public byte* TypeName;
    public NativeType* Type;
    public bool HasDefault;
}
