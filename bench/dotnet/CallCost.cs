using Sard;
using Sard.Tensors;

/// <summary>What the binding adds to a run of a model that does next to nothing.</summary>
static class CallCost
{
    private const double MostMicroseconds = 0.3;

    public static bool Measure(string model)
    {
        float[] x = GC.AllocateArray<float>(4, pinned: true), y = GC.AllocateArray<float>(4, true);
        x.AsSpan().Fill(2);
        nint engine = Direct.Load(model);
        nint input = Direct.Vector<float>(TensorElementType.Float, x);
        nint output = Direct.Vector<float>(TensorElementType.Float, y);

        using var session = new InferenceSession(model);
        using var options = new RunOptions();
        string[] inputNames = ["x"], outputNames = ["y"];
        OrtValue[] inputs = [OrtValue.CreateTensorValueFromMemory(x, [4])];
        OrtValue[] outputs = [OrtValue.CreateTensorValueFromMemory(y, [4])];
        using OrtIoBinding binding = session.CreateIoBinding();
        binding.BindInput("x", inputs[0]);
        binding.BindOutput("y", outputs[0]);

        Contender Checked(string name, Action<int> repeat)
        {
            Array.Clear(y);
            repeat(1);
            return y.All(number => number == -2)
                ? new Contender(name, repeat)
                : throw new InvalidOperationException($"{name} gave a wrong answer");
        }

        Contender c = Checked("C", count =>
            Direct.Check(Direct.run_repeatedly(engine, input, output, count)));
        Contender byName = Checked("Run", count =>
        {
            for (int i = 0; i < count; i++)
                session.Run(options, inputNames, inputs, outputNames, outputs);
        });
        Contender bound = Checked("RunWithBinding", count =>
        {
            for (int i = 0; i < count; i++) session.RunWithBinding(options, binding);
        });
        Contender.Race("Negating four numbers", 10_000, c, byName, bound);
        double extra = Math.Max(byName.Microseconds, bound.Microseconds) - c.Microseconds;
        Console.WriteLine(
            $"  At most {extra:F3} µs more than from C (target: under {MostMicroseconds})");
        return extra < MostMicroseconds;
    }
}
