global using Sard;
global using Sard.Tensors;
global using static Support;

/// <summary>Assertions, and short ways to make sessions and values.</summary>
static class Support
{
    public static readonly OrtAllocator Cpu = OrtAllocator.DefaultInstance;

    public static string Folder { get; set; } = "";

    public static string PathOf(string model) => Path.Combine(Folder, $"{model}.onnx");

    public static InferenceSession Open(string model, SessionOptions? options = null) =>
        new(PathOf(model), options);

    public static OrtValue Vector<T>(params T[] items) where T : unmanaged =>
        OrtValue.CreateTensorValueFromMemory(items, [items.Length]);

    public static OrtValue Scalar(long number) =>
        OrtValue.CreateTensorValueFromMemory([number], []);

    public static OrtValue Strings(int count) =>
        OrtValue.CreateTensorWithEmptyStrings(Cpu, [count]);

    public static float[] Floats(OrtValue value) => value.GetTensorDataAsSpan<float>().ToArray();

    public static void Equal<T>(T found, T expected)
    {
        if (!EqualityComparer<T>.Default.Equals(found, expected))
            throw new Exception($"found {found}, expected {expected}");
    }

    public static void Same<T>(IEnumerable<T> found, params T[] expected)
    {
        if (!found.SequenceEqual(expected))
            throw new Exception($"found [{string.Join(", ", found)}], " +
                                $"expected [{string.Join(", ", expected)}]");
    }

    public static void Throws<T>(Action action, string text = "") where T : Exception
    {
        try
        {
            action();
        }
        catch (T failure) when (failure.Message.Contains(text))
        {
            return;
        }
        throw new Exception($"nothing was thrown, expected {typeof(T)} with '{text}'");
    }

    public static void Refused(Action action, string text) =>
        Throws<OnnxRuntimeException>(action, text);

    public static void Collect()
    {
        GC.Collect(GC.MaxGeneration, GCCollectionMode.Forced, blocking: true, compacting: true);
        GC.WaitForPendingFinalizers();
        GC.Collect(GC.MaxGeneration, GCCollectionMode.Forced, blocking: true, compacting: true);
    }
}
