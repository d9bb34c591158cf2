using System.Runtime.InteropServices;
using Sard.Tensors;

/// <summary>sard.h without the binding, for the peers.</summary>
static unsafe class Direct
{
    public record struct Text(nint Bytes, nint Length);

    private record struct Tensor(TensorElementType Type, int Rank, nint Dims, nint Strides,
                                 nint Data, long Device);

    public static void Check(int status)
    {
        if (status != 0) throw new InvalidOperationException($"a call gave the status {status}");
    }

    public static nint Load(string path)
    {
        Check(sard_engine_load(path, 0, out nint engine, 0));
        return engine;
    }

    /// <summary>A vector over memory that does not move.</summary>
    public static nint Vector<T>(TensorElementType type, Span<T> items) where T : unmanaged
    {
        long length = items.Length;
        fixed (T* data = items)
        {
            var tensor = new Tensor(type, 1, (nint)(&length), 0, (nint)data, 0);
            Check(sard_tensor_create(&tensor, out nint value, 0));
            return value;
        }
    }

    [DllImport("sard")]
    public static extern int sard_engine_find_input(nint engine, nint name, nint* index,
                                                    nint error);

    [DllImport("sard")]
    public static extern int sard_engine_find_output(nint engine, nint name, nint* index,
                                                     nint error);

    [DllImport("sard")]
    public static extern int sard_run(nint engine, nint* inputs, nint* outputs, nint options,
                                      nint error);

    [DllImport("sard")]
    public static extern void sard_value_free(nint value);

    [DllImport("loop")]
    public static extern int run_repeatedly(nint engine, nint input, nint output, int count);

    [DllImport("sard")]
    private static extern int sard_engine_load(string path, nint options, out nint engine,
                                               nint error);

    [DllImport("sard")]
    private static extern int sard_tensor_create(Tensor* tensor, out nint value, nint error);
}
