namespace Sard;

/// <summary>The settings that ONNX Runtime's TensorRT provider takes.</summary>
public sealed class OrtTensorRTProviderOptions : ProviderOptions;
