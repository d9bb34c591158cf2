using System.Globalization;

namespace Sard;

/// <summary>Settings for loading a model. A bad value is refused as it is set.</summary>
public sealed unsafe class SessionOptions : IDisposable
{
    private const string OwnPrefix = "sard.";

    // Also the lock, since the library lets one thread at a time change options.
    private readonly OptionsHandle handle;
    private readonly HashSet<string> providerKeys = [];
    private int threads;
    private GraphOptimizationLevel optimization = GraphOptimizationLevel.ORT_ENABLE_ALL;
    private string optimizedModelPath = "";

    /// <summary>Creates the default settings.</summary>
    public SessionOptions()
    {
        NativeError error;
        Status status = Native.sard_options_create(out handle, &error);
        error.Check(status);
    }

    /// <summary>The most threads that one run uses. 0 means one for each core.</summary>
    public int IntraOpNumThreads
    {
        get => threads;
        set
        {
            Set("threads", Text(value));
            threads = value;
        }
    }

    /// <summary>How far the model is rewritten as it loads.</summary>
    public GraphOptimizationLevel GraphOptimizationLevel
    {
        get => optimization;
        set
        {
            Set("optimization", value switch
            {
                GraphOptimizationLevel.ORT_DISABLE_ALL => "none",
                GraphOptimizationLevel.ORT_ENABLE_BASIC => "basic",
                _ => Enum.IsDefined(value) ? "all" : value.ToString(),
            });
            optimization = value;
        }
    }

    /// <summary>Where to write the optimised graph, or "" for nowhere.</summary>
    public string OptimizedModelFilePath
    {
        get => optimizedModelPath;
        set
        {
            Set("optimized_model_path", value);
            optimizedModelPath = value;
        }
    }

    /// <summary>The least severe messages that are written to standard error.</summary>
    public OrtLoggingLevel LogSeverityLevel { get; set; } =
        OrtLoggingLevel.ORT_LOGGING_LEVEL_WARNING;

    /// <summary>Has no effect.</summary>
    public string LogId { get; set; } = "";

    /// <summary>Has no effect.</summary>
    public int InterOpNumThreads { get; set; }

    /// <summary>Has no effect.</summary>
    public ExecutionMode ExecutionMode { get; set; }

    /// <summary>Has no effect.</summary>
    public bool EnableCpuMemArena { get; set; } = true;

    /// <summary>Has no effect.</summary>
    public bool EnableMemoryPattern { get; set; } = true;

    /// <summary>Creates settings for a GPU.</summary>
    public static SessionOptions MakeSessionOptionWithCudaProvider(int deviceId = 0)
    {
        var options = new SessionOptions();
        options.AppendExecutionProvider_CUDA(deviceId);
        return options;
    }

    /// <summary>
    /// Sets one of ONNX Runtime's session keys, or one of Sard's options after the prefix "sard.".
    /// An unknown name is refused if it has the prefix, and otherwise ignored with a warning.
    /// </summary>
    public void AddSessionConfigEntry(string configKey, string configValue)
    {
        ArgumentNullException.ThrowIfNull(configKey);
        bool isOwn = configKey.StartsWith(OwnPrefix, StringComparison.Ordinal);
        Set(isOwn ? configKey[OwnPrefix.Length..] : configKey, configValue, mayBeUnknown: !isOwn);
    }

    /// <summary>Fixes every input dimension of that name.</summary>
    public void AddFreeDimensionOverrideByName(string dimName, long dimValue) =>
        Set($"dim.{Native.CheckText(dimName)}", Text(dimValue));

    /// <summary>Has no effect, since the CPU is always there to fall back on.</summary>
    public void AppendExecutionProvider_CPU(int useArena = 1) => handle.ThrowIfDisposed();

    /// <summary>Computes on a GPU. Without one it throws, and the options stay usable.</summary>
    public void AppendExecutionProvider_CUDA(int deviceId = 0) =>
        UseGpu(new Dictionary<string, string> { ["device_id"] = Text(deviceId) });

    /// <summary>Computes on a GPU, with the CUDA provider's settings.</summary>
    public void AppendExecutionProvider_CUDA(OrtCUDAProviderOptions cudaProviderOptions) =>
        UseGpu(EntriesOf(cudaProviderOptions));

    /// <summary>Computes on a GPU.</summary>
    public void AppendExecutionProvider_Tensorrt(int deviceId = 0) =>
        AppendExecutionProvider_CUDA(deviceId);

    /// <summary>Computes on a GPU, with the TensorRT provider's settings.</summary>
    public void AppendExecutionProvider_Tensorrt(OrtTensorRTProviderOptions trtProviderOptions) =>
        UseGpu(EntriesOf(trtProviderOptions));

    /// <summary>Frees the settings. Sessions that were loaded with them go on.</summary>
    public void Dispose() => handle.Dispose();

    /// <summary>A copy that no other thread can change while a model loads.</summary>
    internal OptionsHandle Snapshot()
    {
        lock (handle)
        {
            handle.ThrowIfDisposed();
            NativeError error;
            Status status = Native.sard_options_copy(handle, out OptionsHandle copy, &error);
            error.Check(status);
            Log.Attach(copy, LogSeverityLevel);
            return copy;
        }
    }

    private static string Text(long number) => number.ToString(CultureInfo.InvariantCulture);

    private static Dictionary<string, string> EntriesOf(ProviderOptions options) =>
        (options ?? throw new ArgumentNullException(nameof(options))).Entries;

    // Programs catch this exception to fall back on the CPU, so it cannot wait for the session.
    // Where two providers' options clash, the first wins.
    private void UseGpu(Dictionary<string, string> entries)
    {
        handle.ThrowIfDisposed();
        if (!Native.sard_probe(DeviceKind.Cuda, 0, 0))
            throw new OnnxRuntimeException(
                ErrorCode.EPFail, "no NVIDIA GPU can be used; `sard doctor` says what is missing");
        lock (handle)
        {
            if (providerKeys.Add("device_id"))
                Set("device", $"cuda:{entries.GetValueOrDefault("device_id", "0")}");
            foreach (var (name, value) in entries)
                if (providerKeys.Add(name)) Set(name, value, mayBeUnknown: true);
        }
    }

    private void Set(string name, string value, bool mayBeUnknown = false)
    {
        NativeError error;
        Status status;
        lock (handle)
        {
            handle.ThrowIfDisposed();
            status = Native.sard_options_set(handle, Native.CheckText(name),
                                             Native.CheckText(value), &error);
        }
        if (status == Status.Unsupported && mayBeUnknown)
            Log.Write(LogSeverityLevel, OrtLoggingLevel.ORT_LOGGING_LEVEL_WARNING,
                      $"the option '{name}' is unknown, and is ignored");
        else error.Check(status);
    }
}
