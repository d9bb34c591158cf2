namespace Sard;

/// <summary>A managed tensor, sequence or map with the name of an input or output.</summary>
public class NamedOnnxValue
{
    private readonly Func<object?> read;
    private readonly Func<OrtValue> convert;

    private protected NamedOnnxValue(string name, OnnxValueType valueType, Func<object?> read,
                                     Func<OrtValue> convert)
    {
        ArgumentNullException.ThrowIfNull(name);
        (Name, ValueType, this.read, this.convert) = (name, valueType, read, convert);
    }

    /// <summary>The input's or output's name.</summary>
    public string Name { get; set; }

    /// <summary>The kind of value.</summary>
    public OnnxValueType ValueType { get; }

    /// <summary>A tensor, a list of named values, a dictionary, or null for no value.</summary>
    public object? Value => read();

    /// <summary>Names a tensor. Each run reads it afresh.</summary>
    public static NamedOnnxValue CreateFromTensor<T>(string name, Tensor<T> value)
    {
        ArgumentNullException.ThrowIfNull(value);
        return new(name, OnnxValueType.ONNX_TYPE_TENSOR, () => value, value.ToOrtValue);
    }

    /// <summary>Names a sequence, whose items' own names are ignored.</summary>
    public static NamedOnnxValue CreateFromSequence<T>(string name, IEnumerable<T> value)
        where T : NamedOnnxValue
    {
        ArgumentNullException.ThrowIfNull(value);
        return new(name, OnnxValueType.ONNX_TYPE_SEQUENCE, () => value,
                   () => OrtValue.CreateSequence(value.Select(item => item.ToOrtValue()).ToList()));
    }

    /// <summary>Names a map.</summary>
    public static NamedOnnxValue CreateFromMap<TKey, TValue>(string name,
                                                             IDictionary<TKey, TValue> value)
    {
        ArgumentNullException.ThrowIfNull(value);
        return new(name, OnnxValueType.ONNX_TYPE_MAP, () => value,
                   () => OrtValue.CopyOfMap(value.Keys, value.Values));
    }

    /// <summary>The value as a tensor. Throws if it is anything else.</summary>
    public Tensor<T> AsTensor<T>() => As<Tensor<T>>();

    /// <summary>
    /// A tensor's elements or a sequence's items. Throws if they are not of the type.
    /// </summary>
    public IEnumerable<T> AsEnumerable<T>() => As<IEnumerable<T>>();

    /// <summary>The value as a map. Throws if it is anything else.</summary>
    public IDictionary<TKey, TValue> AsDictionary<TKey, TValue>() =>
        As<IDictionary<TKey, TValue>>();

    /// <summary>A native value, which the caller disposes of.</summary>
    internal OrtValue ToOrtValue() => convert();

    private T As<T>() where T : class => Value as T ?? throw OnnxRuntimeException.InvalidArgument(
        $"'{Name}' is {Value?.GetType().ToString() ?? "empty"}, expected {typeof(T)}");
}
