using System.Runtime.InteropServices;

namespace Sard.Interop;

/// <summary>SardType.</summary>
[StructLayout(LayoutKind.Sequential)]
internal unsafe struct NativeType
{
    public Kind Kind;
    public TensorElementType Element;
    public int Rank;
    public long* Dims;
    public byte** DimNames;
    public NativeType* Item;
}
