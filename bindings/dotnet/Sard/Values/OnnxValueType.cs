namespace Sard;

/// <summary>The kind of a value.</summary>
public enum OnnxValueType
{
    /// <summary>A dense tensor.</summary>
    ONNX_TYPE_TENSOR = 1,
    /// <summary>A list of values.</summary>
    ONNX_TYPE_SEQUENCE = 2,
    /// <summary>A tensor of keys and a tensor of values.</summary>
    ONNX_TYPE_MAP = 3,
    /// <summary>One value or none.</summary>
    ONNX_TYPE_OPTIONAL = 6,
}
