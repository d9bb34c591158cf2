static class ValueTests
{
    public static void A_tensor_shares_a_slice_or_native_memory()
    {
        float[] numbers = [0, 1, 2, 3];
        using var slice = OrtValue.CreateTensorValueFromMemory(OrtMemoryInfo.DefaultInstance,
                                                               numbers.AsMemory(1, 2), [2]);
        slice.GetTensorMutableDataAsSpan<float>()[1] = 9;
        Same(numbers, 0, 1, 9, 3);
        unsafe
        {
            int number = 7;
            using var native = OrtValue.CreateTensorValueWithData(
                OrtMemoryInfo.DefaultInstance, TensorElementType.Int32, [], (nint)(&number), 4);
            native.GetTensorMutableRawData().Fill(0xFF);
            Equal(number, -1);
        }
    }

    public static void A_tensor_may_be_empty()
    {
        using var session = Open("arithmetic");
        using var x = Vector<float>();
        using var results = session.Run(null, ["x"], [x], ["sum"]);
        Same(results[0].GetTensorTypeAndShape().Shape, 0);
        Same(Floats(results[0]));
    }

    public static void Wrong_sizes_and_types_are_refused()
    {
        Refused(() => OrtValue.CreateTensorValueFromMemory(new float[5], [2, 3]),
                "Float[2, 3] takes 24");
        Refused(() => OrtValue.CreateTensorValueFromMemory(new float[0], [1]), "has 0 bytes");
        Refused(() => OrtValue.CreateTensorValueFromMemory(new float[1], [-1]), "InvalidArgument");
        Refused(() => OrtValue.CreateTensorValueFromMemory(new float[1], [1L << 62, 4]),
                "InvalidArgument");
        var gpu = new OrtMemoryInfo("Cuda", OrtAllocatorType.DeviceAllocator, 0,
                                    OrtMemType.Default);
        Refused(() => OrtValue.CreateTensorValueFromMemory<float>(gpu, new float[1], [1]),
                "on Cuda");
        Refused(() => Vector(1m), "no element type for System.Decimal");
        using var x = Vector(1f);
        Refused(() => x.GetTensorDataAsSpan<int>(), "is Float, expected Int32");
        Refused(() => x.GetStringElement(0), "is Float, expected String");
        Refused(() => x.GetValueCount(), "expected a container");
    }

    public static void Sixteen_bit_floats_and_bools_cross_over()
    {
        using var session = Open("halves");
        using OrtValue own = Vector((Float16)1.5f, (Float16)float.NaN);
        using OrtValue half = Vector((Half)1.5f, Half.NaN);
        foreach (OrtValue x in new[] { own, half })
        {
            using var results = session.Run(null, ["x"], [x], ["y", "nan"]);
            Same(results[0].GetTensorDataAsSpan<BFloat16>().ToArray().Select(y => (float)y), 1.5f,
                 float.NaN);
            Same(results[1].GetTensorDataAsSpan<bool>().ToArray(), false, true);
        }
        Equal((float)(BFloat16)257f, 256f);
        Equal((float)(BFloat16)259f, 260f);
    }

    public static void Changing_a_maps_keys_does_not_change_the_model()
    {
        using var session = Open("maps");
        using var x = OrtValue.CreateMapWithStringKeys(["b", "a"], [2f, 1f]);
        for (int run = 0; run < 2; run++)
        {
            using var results = session.Run(null, ["x"], [x], ["y"]);
            using var map = results[0].GetValue(0, Cpu);
            using OrtValue keys = map.GetValue(0, Cpu), values = map.GetValue(1, Cpu);
            Same(keys.GetTensorDataAsSpan<long>().ToArray(), 7, 9);
            Same(Floats(values), 1, 2);
            keys.GetTensorMutableDataAsSpan<long>().Clear();
            Throws<ArgumentOutOfRangeException>(() => map.GetValue(2, Cpu));
        }
    }

    public static void An_optional_output_is_its_value_or_empty()
    {
        using var session = Open("optional");
        using var x = Vector(4f);
        using var full = session.Run(null, ["x"], [x], ["y"]);
        using var empty = session.Run(null, new Dictionary<string, OrtValue>(), ["y"]);
        Same(Floats(full[0]), 4);
        Equal((empty[0].OnnxType, empty[0].GetValueCount()), (OnnxValueType.ONNX_TYPE_OPTIONAL, 0));
    }
}
