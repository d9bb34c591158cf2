using System.Diagnostics;

/// <summary>One way of doing a task: <paramref name="repeat"/> does it so many times.</summary>
sealed class Contender(string name, Action<int> repeat)
{
    private const int Rounds = 41;
    private readonly List<double> microseconds = [];
    private long runs, bytes, collections;
    private TimeSpan paused;

    /// <summary>The median of the rounds, for one run.</summary>
    public double Microseconds => microseconds.Order().ElementAt(microseconds.Count / 2);

    /// <summary>Lets the contenders take turns, so that all meet the same noise.</summary>
    public static void Race(string title, int runsPerRound, params Contender[] contenders)
    {
        // The JIT optimises a method in two stages, each after a delay.
        for (var clock = Stopwatch.StartNew(); clock.ElapsedMilliseconds < 1000; Thread.Sleep(1))
            foreach (Contender contender in contenders) contender.WarmUp(runsPerRound / 50);
        for (int round = 0; round < Rounds; round++)
            foreach (Contender contender in contenders) contender.Time(runsPerRound);
        Console.WriteLine($"\n{title}");
        foreach (Contender contender in contenders) Console.WriteLine(contender);
    }

    public override string ToString() =>
        $"  {name,-26}{Microseconds,9:F3} µs {bytes / runs,7} bytes a run; {collections} " +
        $"collections ({paused.TotalMilliseconds:F1} ms) in {runs} runs";

    private void WarmUp(int count) => repeat(count);

    private void Time(int count)
    {
        bytes -= GC.GetAllocatedBytesForCurrentThread();
        collections -= GC.CollectionCount(0);
        paused -= GC.GetTotalPauseDuration();
        long start = Stopwatch.GetTimestamp();
        repeat(count);
        TimeSpan elapsed = Stopwatch.GetElapsedTime(start);
        paused += GC.GetTotalPauseDuration();
        collections += GC.CollectionCount(0);
        bytes += GC.GetAllocatedBytesForCurrentThread();
        runs += count;
        microseconds.Add(elapsed.TotalMicroseconds / count);
    }
}
