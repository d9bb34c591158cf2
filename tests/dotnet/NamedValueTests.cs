static class NamedValueTests
{
    public static void Tensors_go_in_and_come_out()
    {
        using var session = Open("arithmetic");
        var x = new DenseTensor<float>(new float[] { 1, 2 }, new[] { 2 });
        var inputs = new List<NamedOnnxValue> { NamedOnnxValue.CreateFromTensor("x", x) };
        x[1] = 5;
        Tensor<float> sum;
        using (var results = session.Run(inputs))
        {
            Same(results.Select(result => result.Name), "sum", "negative");
            Same(results.Last().AsEnumerable<float>(), -1, -5);
            Refused(() => results[0].AsTensor<int>(), "'sum' is");
            sum = results.First().AsTensor<float>();
        }
        Same(sum, 2, 6);
    }

    public static void An_output_feeds_the_next_run_with_its_changes()
    {
        using var session = Open("arithmetic");
        using var first =
            session.Run([NamedOnnxValue.CreateFromTensor("x", new DenseTensor<float>(1))]);
        first[0].Name = "x";
        using var second = session.Run([first[0]], ["sum"]);
        first[0].AsTensor<float>()[0] = 10;
        using var third = session.Run([first[0]], ["sum"]);
        Same(second.Concat(third).SelectMany(result => result.AsTensor<float>()), 2, 11);
    }

    public static void Strings_sequences_and_maps_go_in_and_come_out()
    {
        using InferenceSession twice = Open("twice"), join = Open("join"), maps = Open("maps");
        using var text =
            twice.Run([NamedOnnxValue.CreateFromTensor("x", new[] { "é" }.ToTensor())]);
        Same(text[0].AsTensor<string>(), "éé");

        var item = NamedOnnxValue.CreateFromTensor("item", new float[] { 1, 2 }.ToTensor());
        using var joined = join.Run([NamedOnnxValue.CreateFromSequence("x", [item, item])]);
        Same(joined[0].AsTensor<float>(), 1, 2, 1, 2);

        var map = NamedOnnxValue.CreateFromMap("x", new Dictionary<string, float> { ["b"] = 4 });
        using var zipped = maps.Run([map]);
        Same(zipped[0].AsEnumerable<NamedOnnxValue>().Single().AsDictionary<long, float>(),
             new(7, 0), new(9, 4));
    }

    public static void A_tensor_is_indexed_by_rows_and_checks_each_axis()
    {
        DenseTensor<int> matrix = new[,] { { 1, 2, 3 }, { 4, 5, 6 } }.ToTensor();
        Equal((matrix[1, 0], matrix[1], matrix.Reshape([1, 1, 1, 3, 2])[0, 0, 0, 2, 0]), (4, 4, 5));
        matrix.Clone().Fill(0);
        matrix[0, 2] = 9;
        Same(matrix.Buffer.ToArray(), 1, 2, 9, 4, 5, 6);
        Throws<IndexOutOfRangeException>(() => matrix[0, 3] = 0, "shape [2, 3]");
        Throws<ArgumentException>(() => matrix.Reshape([4]), "has 6 elements");
    }
}
