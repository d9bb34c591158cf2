using System.Runtime.InteropServices;

namespace Sard.Interop;

/// <summary>SardProperty.</summary>
[StructLayout(LayoutKind.Sequential)]
internal unsafe struct NativeProperty
{
    public byte* Key;
    public byte* Value;
}
