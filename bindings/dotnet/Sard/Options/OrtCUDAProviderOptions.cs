namespace Sard;

/// <summary>The settings that ONNX Runtime's CUDA provider takes.</summary>
public sealed class OrtCUDAProviderOptions : ProviderOptions;
