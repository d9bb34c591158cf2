using System.Runtime.InteropServices;

static class SessionTests
{
    public static void A_real_model_gives_ONNX_Runtimes_answers()
    {
        static float[] Read(string name) => [.. MemoryMarshal.Cast<byte, float>(
            File.ReadAllBytes(Path.Combine(Folder, name)).AsSpan())];
        float[] pictures = Read("pictures.bin"), expected = Read("probabilities.bin");
        using var session = new InferenceSession(File.ReadAllBytes(PathOf("digits")));
        using var input =
            OrtValue.CreateTensorValueFromMemory(pictures, [pictures.Length / 64, 1, 8, 8]);
        using var results = session.Run(null, session.InputNames, [input], session.OutputNames);
        Same(results[0].GetTensorTypeAndShape().Shape, expected.Length / 10, 10);
        Equal(Floats(results[0]).Zip(expected, (a, b) => Math.Abs(a - b)).All(gap => gap < 1e-5),
              true);
    }

    public static void The_model_describes_itself()
    {
        using var session = Open("arithmetic");
        Same(session.InputNames, "x");
        Same(session.OutputNames, "sum", "negative");
        Same(session.OverridableInitializerMetadata.Keys, "step");
        NodeMetadata x = session.InputMetadata["x"];
        Equal((x.ElementType, x.Dimensions.Single(), x.SymbolicDimensions[0]),
              (typeof(float), -1, "n"));
        ModelMetadata model = session.ModelMetadata;
        Equal((model.ProducerName, model.GraphName, model.Version), ("tests", "arithmetic", 3L));
        Equal(model.CustomMetadataMap["colour"], "grün");

        using var maps = Open("maps");
        MapMetadata map = maps.OutputMetadata["y"].AsSequenceMetadata().ElementMeta.AsMapMetadata();
        Equal((map.KeyDataType, map.ValueMetadata.ElementType),
              (TensorElementType.Int64, typeof(float)));
        Refused(() => x.AsMapMetadata(), "expected ONNX_TYPE_MAP");
    }

    public static void Outputs_come_in_the_order_asked_for_and_outlive_the_session()
    {
        var session = Open("arithmetic");
        using OrtValue x = Vector(1f, 2f), step = Vector(10f);
        var inputs = new Dictionary<string, OrtValue> { ["step"] = step, ["x"] = x };
        using var results = session.Run(new RunOptions(), inputs, ["negative", "sum"]);
        session.Dispose();
        Same(results.SelectMany(Floats), -1, -2, 11, 12);
    }

    public static void Names_need_not_be_ASCII_or_in_a_list()
    {
        using var session = Open("names");
        using var x = Vector(2f);
        using var results = session.Run(null, new HashSet<string> { "größe" }, [x], ["結果"]);
        Same(Floats(results[0]), -2);
    }

    public static void An_asynchronous_run_fills_the_callers_array()
    {
        using var session = Open("arithmetic");
        float[] sums = new float[2];
        using OrtValue x = Vector(1f, 2f), sum = Vector(sums);
        Same(session.RunAsync(null, ["x"], [x], ["sum"], [sum]).Result, sum);
        Same(sums, 2, 3);
    }

    public static void A_bad_run_is_explained_and_spoils_nothing()
    {
        using var session = Open("arithmetic");
        using OrtValue x = Vector(1f), wrong = Vector(1, 2);
        Refused(() => session.Run(null, ["z"], [x], ["sum"]), "'z'");
        Refused(() => session.Run(null, ["x"], [x], ["total"]), "'total'");
        Refused(() => session.Run(null, ["step"], [x], ["sum"]), "input 'x' is missing");
        Refused(() => session.Run(null, ["x", "x"], [x, x], ["sum"]), "input 'x' is given twice");
        Refused(() => session.Run(null, ["x"], [wrong], ["sum"]), "expected tensor(float)");
        Refused(() => session.Run(null, ["x"], [x], ["sum"], [wrong]), "output 'sum' is");
        Throws<ArgumentException>(() => session.Run(null, ["x\0y"], [x], ["sum"]), "NUL");
        Throws<ArgumentException>(() => session.Run(null, ["x"], [x, x], ["sum"]), "2 values");
        Throws<ArgumentNullException>(() => session.Run(null, ["x"], [null!], ["sum"]),
                                      "input 'x'");
        using var results = session.Run(null, ["x"], [x], ["sum"]);
        Same(Floats(results[0]), 2);
    }

    public static void A_bad_model_has_ONNX_Runtimes_code()
    {
        Refused(() => Open("absent"), "[ErrorCode:NoSuchFile]");
        Refused(() => _ = new InferenceSession("not a model"u8.ToArray()),
                "[ErrorCode:InvalidProtobuf]");
        Refused(() => Open("tiny", SessionOptions.MakeSessionOptionWithCudaProvider(999)),
                "[ErrorCode:EPFail]");
    }

    public static void A_program_falls_back_on_the_CPU_when_appending_a_GPU_throws()
    {
        using var options = new SessionOptions();
        using var gpu = new OrtCUDAProviderOptions();
        gpu.UpdateOptions(new() { ["device_id"] = "first" });
        bool hasGpu = OrtEnv.Instance().GetAvailableProviders().Length > 1;
        Refused(() => options.AppendExecutionProvider_CUDA(gpu),
                hasGpu ? "cuda:first" : "no NVIDIA GPU");
        using var session = Open("tiny", options);
        Equal(session.InputNames[0], "x");
    }

    public static void Options_reach_the_library()
    {
        string saved = PathOf("optimized");
        File.Delete(saved);
        using var options =
            new SessionOptions { IntraOpNumThreads = 1, OptimizedModelFilePath = saved };
        options.GraphOptimizationLevel = GraphOptimizationLevel.ORT_ENABLE_BASIC;
        options.AddFreeDimensionOverrideByName("n", 2);
        using var session = Open("arithmetic", options);
        using var x = Vector(1f);
        Refused(() => session.Run(null, ["x"], [x], ["sum"]), "must be 2");
        Equal(File.Exists(saved), true);
        Refused(() => options.IntraOpNumThreads = -1, "threads");
        Refused(() => options.AddSessionConfigEntry("sard.colour", "1"), "no option 'colour'");
    }

    public static void An_unknown_key_warns_unless_warnings_are_off()
    {
        using var options = new SessionOptions();
        TextWriter original = Console.Error, log = new StringWriter();
        Console.SetError(log);
        options.AddSessionConfigEntry("session.colour", "1");
        options.LogSeverityLevel = OrtLoggingLevel.ORT_LOGGING_LEVEL_ERROR;
        options.AddSessionConfigEntry("session.flavour", "1");
        Console.SetError(original);
        Equal(log.ToString()!.Trim(),
              "sard: the option 'session.colour' is unknown, and is ignored");
    }

    public static void Another_thread_can_cancel_a_run()
    {
        using var session = Open("slow");
        using var options = new RunOptions();
        using OrtValue count = Scalar(int.MaxValue), x = Vector(1f);
        Task.Delay(50).ContinueWith(_ => options.Terminate = true);
        Refused(() => session.Run(options, ["count", "x"], [count, x], ["y"]), "cancelled");
    }

    public static void Threads_share_a_session()
    {
        using var session = Open("arithmetic");
        Parallel.For(0, 2000, i =>
        {
            using var x = Vector(Enumerable.Repeat((float)i, 1 + i % 7).ToArray());
            using var results = session.Run(null, ["x"], [x], ["sum"]);
            Same(Floats(results[0]), [.. Floats(x).Select(number => number + 1)]);
        });
    }

    public static void A_binding_sees_new_contents_and_new_shapes()
    {
        using InferenceSession session = Open("arithmetic"), other = Open("tiny");
        using var binding = session.CreateIoBinding();
        float[] numbers = [1];
        using (var x = Vector(numbers)) binding.BindInput("x", x);
        binding.BindOutputToDevice("negative", OrtMemoryInfo.DefaultInstance);
        Refused(() => binding.GetOutputValues(), "output 'negative' has no value");
        numbers[0] = 5;
        using var first = session.RunWithBoundResults(null, binding);
        using (var x = Vector(1f, 2f)) binding.BindInput("x", x);
        using (var sum = Vector(0f, 0f)) binding.BindOutput("sum", sum);
        using var second = session.RunWithBoundResults(null, binding);
        Same(binding.GetOutputNames(), "negative", "sum");
        Same(first.Concat(second).SelectMany(Floats), -5, -1, -2, 2, 3);
        Throws<ArgumentException>(() => other.RunWithBinding(null, binding), "another session");
        binding.ClearBoundInputs();
        Refused(() => session.RunWithBinding(null, binding), "input 'x' is missing");
    }
}
