using System.Runtime.InteropServices;

namespace Sard;

/// <summary>Writes messages to standard error, as ONNX Runtime does.</summary>
internal static unsafe class Log
{
    public static void Attach(OptionsHandle options, OrtLoggingLevel least) =>
        Native.sard_options_set_logger(options, &Receive, (nint)least);

    public static void Write(OrtLoggingLevel least, OrtLoggingLevel level, string message)
    {
        if (level >= least) Console.Error.WriteLine($"sard: {message}");
    }

    [UnmanagedCallersOnly]
    private static void Receive(nint least, OrtLoggingLevel level, byte* message)
    {
        try
        {
            Write((OrtLoggingLevel)least, level, Native.ReadText(message));
        }
        catch (Exception)
        {
            // An exception that unwound into C would end the process, and only a message is lost.
        }
    }
}
