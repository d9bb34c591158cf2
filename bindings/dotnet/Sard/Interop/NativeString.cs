using System.Runtime.InteropServices;

namespace Sard.Interop;

/// <summary>SardString.</summary>
[StructLayout(LayoutKind.Sequential)]
internal unsafe struct NativeString
{
    public byte* Bytes;
    public nuint Length;
}
