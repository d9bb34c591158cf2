namespace Sard;

/// <summary>Facts about the library and the machine.</summary>
public sealed class OrtEnv
{
    private static readonly OrtEnv instance = new();

    private OrtEnv() { }

    /// <summary>The one instance.</summary>
    public static OrtEnv Instance() => instance;

    /// <summary>Sard's version.</summary>
    public unsafe string GetVersionString() => Native.ReadText(Native.sard_version());

    /// <summary>ONNX Runtime's names for the devices that Sard can use here.</summary>
    public string[] GetAvailableProviders() => Native.sard_probe(DeviceKind.Cuda, 0, 0)
        ? ["TensorrtExecutionProvider", "CUDAExecutionProvider", "CPUExecutionProvider"]
        : ["CPUExecutionProvider"];

    /// <summary>Has no effect, since Sard reports nothing to anybody.</summary>
    public void DisableTelemetryEvents() { }
}
