namespace Sard;

/// <summary>The element type that .NET calls <typeparamref name="T"/>.</summary>
internal sealed class Element<T>(TensorElementType type) : Element(type, typeof(T))
{
    private static TensorElementType known;

    public static TensorElementType Type => known != 0 ? known : known = LookUp();

    public override object ReadTensor(OrtValue tensor)
    {
        long[] shape = tensor.GetTensorTypeAndShape().Shape;
        return new DenseTensor<T>(tensor.ToArray<T>(), Array.ConvertAll(shape, Convert.ToInt32));
    }

    public override object ReadMap(OrtValue keys, OrtValue values) =>
        keys.GetTensorTypeAndShape().IsString
            ? new ManagedMap<string, T>(keys, values)
            : new ManagedMap<long, T>(keys, values);

    private static TensorElementType LookUp() => Find(typeof(T))?.OnnxType ??
        throw OnnxRuntimeException.InvalidArgument($"ONNX has no element type for {typeof(T)}");
}
