using System.Runtime.InteropServices;

namespace Sard.Interop;

/// <summary>SardTensor.</summary>
[StructLayout(LayoutKind.Sequential)]
internal unsafe struct NativeTensor
{
    public TensorElementType Type;
    public int Rank;
    public long* Dims;
    public long* Strides;
    public void* Data;
    public NativeDevice Device;
}
