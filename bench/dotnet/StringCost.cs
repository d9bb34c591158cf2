using System.Runtime.InteropServices;
using System.Text;
using Sard;
using Sard.Tensors;

/// <summary>
/// The whole cost of looking up 1,000 .NET strings, which differ from run to run.
/// </summary>
sealed class StringCost : IDisposable
{
    private const int Count = 1000;
    private const double LeastRatio = 2;

    private readonly string[] inputNames = ["x"], outputNames = ["y"];
    private readonly long[] answers = GC.AllocateArray<long>(Count, pinned: true);
    private readonly InferenceSession session;
    private readonly OrtValue[] inputs, outputs;
    private readonly nint engine, directOutput;

    private StringCost(string model)
    {
        session = new InferenceSession(model);
        inputs = [OrtValue.CreateTensorWithEmptyStrings(OrtAllocator.DefaultInstance, [Count])];
        outputs = [OrtValue.CreateTensorValueFromMemory(answers, [Count])];
        engine = Direct.Load(model);
        directOutput = Direct.Vector<long>(TensorElementType.Int64, answers);
    }

    /// <summary>The model turns the stem and a number into that number plus the offset.</summary>
    public static bool Measure(string model, string stem, int offset)
    {
        using var cost = new StringCost(model);
        var random = new Random(1);
        int[][] numbers = [.. Enumerable.Range(0, 8).Select(_ =>
            Enumerable.Range(0, Count).Select(_ => random.Next(Count)).ToArray())];
        string[][] batches = [.. numbers.Select(row => row.Select(i => stem + i).ToArray())];

        Contender Checked(string name, Action<string[]> run)
        {
            Array.Clear(cost.answers);
            run(batches[0]);
            if (!cost.answers.SequenceEqual(numbers[0].Select(i => (long)offset + i)))
                throw new InvalidOperationException($"{name} gave a wrong answer");
            return new Contender(name, count =>
            {
                for (int i = 0; i < count; i++) run(batches[i % batches.Length]);
            });
        }

        Contender conventional = Checked("Conventional", cost.RunConventionally);
        Contender whole = Checked("StringTensorSetElements", cost.RunWhole);
        Contender single = Checked("StringTensorSetElementAt", cost.RunByElement);
        Contender.Race($"Looking up {Count} strings like '{stem}123'", 200, conventional, whole,
                       single, new Contender("The model alone", cost.RunUnchanged));
        double[] ratios = [.. new[] { whole, single }.Select(way =>
            conventional.Microseconds / way.Microseconds)];
        Console.WriteLine($"  {ratios[0]:F2} times lower latency at once, and {ratios[1]:F2} by " +
                          $"element (target: at least {LeastRatio})");
        return ratios.Min() >= LeastRatio;
    }

    public void Dispose() => session.Dispose();

    private static GCHandle Pin(string text) =>
        GCHandle.Alloc(Encoding.UTF8.GetBytes(text), GCHandleType.Pinned);

    private void RunUnchanged(int count)
    {
        for (int i = 0; i < count; i++) session.Run(null, inputNames, inputs, outputNames, outputs);
    }

    private void RunWhole(string[] texts)
    {
        inputs[0].StringTensorSetElements(texts);
        RunUnchanged(1);
    }

    private void RunByElement(string[] texts)
    {
        for (int i = 0; i < texts.Length; i++) inputs[0].StringTensorSetElementAt(texts[i], i);
        RunUnchanged(1);
    }

    // A byte array and a pinned handle for each string and name. The library reads the bytes where
    // they lie and fills a reused output, which spares this peer all copying.
    private unsafe void RunConventionally(string[] texts)
    {
        var pins = new GCHandle[texts.Length + 2];
        var elements = new Direct.Text[texts.Length];
        for (int i = 0; i < texts.Length; i++)
        {
            byte[] bytes = Encoding.UTF8.GetBytes(texts[i]);
            pins[i] = GCHandle.Alloc(bytes, GCHandleType.Pinned);
            elements[i] = new Direct.Text(pins[i].AddrOfPinnedObject(), bytes.Length);
        }
        (pins[^2], pins[^1]) = (Pin(inputNames[0] + '\0'), Pin(outputNames[0] + '\0'));
        nint index, output = directOutput;
        Direct.Check(
            Direct.sard_engine_find_input(engine, pins[^2].AddrOfPinnedObject(), &index, 0));
        Direct.Check(
            Direct.sard_engine_find_output(engine, pins[^1].AddrOfPinnedObject(), &index, 0));
        fixed (Direct.Text* pinned = elements)
        {
            nint input = Direct.Vector<Direct.Text>(TensorElementType.String, elements);
            Direct.Check(Direct.sard_run(engine, &input, &output, 0, 0));
            Direct.sard_value_free(input);
        }
        foreach (GCHandle pin in pins) pin.Free();
    }
}
