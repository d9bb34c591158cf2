static class GarbageTests
{
    public static void A_steady_run_on_numbers_allocates_nothing()
    {
        using var session = Open("arithmetic");
        using var options = new RunOptions();
        using OrtValue x = Vector(0f), sum = Vector(0f);
        OrtValue[] inputs = [x];
        List<OrtValue> outputs = [sum];
        string[] outputNames = ["sum"];
        AllocatesNothing(step =>
        {
            x.GetTensorMutableDataAsSpan<float>()[0] = step;
            session.Run(options, session.InputNames, inputs, outputNames, outputs);
            return sum.GetTensorDataAsSpan<float>()[0] == step + 1;
        });
    }

    public static void A_steady_run_on_strings_allocates_nothing()
    {
        using var session = Open("twice");
        using OrtValue x = Strings(3), y = Strings(3);
        OrtValue[] inputs = [x], outputs = [y];
        string[][] batches = [["a", "größe", ""], ["longer", "\uD800", "\0"]];
        AllocatesNothing(step =>
        {
            x.StringTensorSetElements(batches[step % 2]);
            x.StringTensorSetElementAt("日本", 2);
            session.Run(null, session.InputNames, inputs, session.OutputNames, outputs);
            ReadOnlySpan<byte> first = step % 2 == 0 ? "aa"u8 : "longerlonger"u8;
            return y.GetStringElementAsSpan(0).SequenceEqual(first) &&
                   y.GetStringElementAsSpan(2).SequenceEqual("日本日本"u8);
        });
    }

    public static void A_steady_run_with_a_binding_allocates_nothing()
    {
        using var session = Open("arithmetic");
        using var binding = session.CreateIoBinding();
        float[] numbers = [0], sums = [0];
        using OrtValue x = Vector(numbers), sum = Vector(sums);
        binding.BindInput("x", x);
        binding.BindOutput("sum", sum);
        AllocatesNothing(step =>
        {
            numbers[0] = step;
            session.RunWithBinding(null, binding);
            return sums[0] == step + 1;
        });
    }

    private static void AllocatesNothing(Func<int, bool> runIsRight)
    {
        bool right = runIsRight(0) && runIsRight(1);
        long before = GC.GetAllocatedBytesForCurrentThread();
        for (int step = 0; step < 1000; step++) right &= runIsRight(step);
        long allocated = GC.GetAllocatedBytesForCurrentThread() - before;
        Equal((right, allocated), (true, 0L));
    }
}
