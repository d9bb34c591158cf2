using System.Runtime.CompilerServices;

static class LifetimeTests
{
    public static void Using_a_disposed_object_throws()
    {
        using var session = Open("arithmetic");
        using var x = Vector(1f);
        AfterDisposal(Open("arithmetic"), dead => dead.Run(null, ["x"], [x], ["sum"]));
        AfterDisposal(Open("arithmetic"), dead => dead.CreateIoBinding());
        AfterDisposal(Vector(1f), dead => session.Run(null, ["x"], [dead], ["sum"]));
        AfterDisposal(Vector(1f), dead => session.Run(null, ["x"], [x], ["sum"], [dead]));
        AfterDisposal(Vector(1f), dead => dead.GetTensorDataAsSpan<float>());
        AfterDisposal(Vector(1f), dead => dead.GetTensorTypeAndShape());
        AfterDisposal(Strings(1), dead => dead.StringTensorSetElementAt("a", 0));
        AfterDisposal(Strings(1), dead => dead.GetStringElement(0));
        AfterDisposal(new RunOptions(), dead => session.Run(dead, ["x"], [x], ["sum"]));
        AfterDisposal(new SessionOptions(), dead => Open("tiny", dead));
        AfterDisposal(new SessionOptions(), dead => dead.IntraOpNumThreads = 1);
        AfterDisposal(session.CreateIoBinding(), dead => dead.BindInput("x", x));
        AfterDisposal(session.CreateIoBinding(), dead => session.RunWithBinding(null, dead));
        var named = NamedOnnxValue.CreateFromTensor("x", new DenseTensor<float>(1));
        AfterDisposal(session.Run([named]), dead => dead[0].AsTensor<float>());
    }

    public static void Disposing_of_everything_during_runs_lets_them_finish_or_throw()
    {
        for (int round = 0; round < 50; round++)
        {
            var session = Open("slow");
            var options = new RunOptions();
            OrtValue count = Scalar(501), x = Vector(3f);
            using var started = new CountdownEvent(3);
            void RunUntilDisposed()
            {
                started.Signal();
                while (true)
                {
                    using var results = session.Run(options, ["count", "x"], [count, x], ["y"]);
                    Same(Floats(results[0]), -3);
                }
            }
            Task[] runners = [.. Enumerable.Range(0, 3).Select(_ => Task.Factory.StartNew(
                () => Throws<ObjectDisposedException>(RunUntilDisposed),
                TaskCreationOptions.LongRunning))];
            started.Wait();
            Thread.Sleep(round % 3);
            IDisposable[] all = [session, x, count, options];
            for (int i = 0; i < all.Length; i++) all[(i + round) % all.Length].Dispose();
            Collect();
            Task.WaitAll(runners);
        }
    }

    public static void A_sequence_keeps_its_arrays_pinned_and_then_lets_them_go()
    {
        using var session = Open("join");
        var (sequence, array) = SequenceOverAnArray();
        Collect();
        Equal(array.IsAlive, true);
        using var results = session.Run(null, ["x"], [sequence], ["y"]);
        Same(Floats(results[0]), 1, 2, 3);
        sequence.Dispose();
        Collect();
        Equal(array.IsAlive, false);
    }

    public static void A_forgotten_value_lets_its_array_go()
    {
        [MethodImpl(MethodImplOptions.NoInlining)]
        static WeakReference Forget() => SequenceOverAnArray().Array;
        WeakReference array = Forget();
        Collect();
        Equal(array.IsAlive, false);
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    private static (OrtValue Sequence, WeakReference Array) SequenceOverAnArray()
    {
        float[] numbers = [1, 2];
        return (OrtValue.CreateSequence([Vector(numbers), Vector(3f)]), new WeakReference(numbers));
    }

    private static void AfterDisposal<T>(T subject, Action<T> use) where T : IDisposable
    {
        subject.Dispose();
        subject.Dispose();
        Throws<ObjectDisposedException>(() => use(subject));
    }
}
