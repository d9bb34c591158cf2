using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;

[assembly: DisableRuntimeMarshalling]

// Most calls keep a 4 KiB error on the stack, which would cost more to clear than to make the call.
[module: SkipLocalsInit]

namespace Sard.Interop;

/// <summary>The functions of sard.h that the binding uses.</summary>
internal static unsafe partial class Native
{
    private const string Library = "sard";
    private const StringMarshalling Utf8 = StringMarshalling.Utf8;

    /// <summary>Refuses text that C would cut short.</summary>
    public static string CheckText(string text,
                                   [CallerArgumentExpression(nameof(text))] string? name = null)
    {
        ArgumentNullException.ThrowIfNull(text, name);
        return text.Contains('\0')
            ? throw new ArgumentException($"'{text.Replace("\0", @"\0")}' holds a NUL", name)
            : text;
    }

    public static string ReadText(byte* text) => Marshal.PtrToStringUTF8((nint)text) ?? "";

    [LibraryImport(Library)]
    public static partial byte* sard_version();

    [LibraryImport(Library)]
    public static partial nuint sard_element_size(TensorElementType type);

    [LibraryImport(Library)]
    public static partial Status sard_tensor_create(NativeTensor* tensor, nint* value,
                                                    NativeError* error);

    [LibraryImport(Library)]
    [return: MarshalAs(UnmanagedType.U1)]
    public static partial bool sard_tensor_describe(nint value, NativeTensor* tensor);

    [LibraryImport(Library)]
    public static partial Status sard_tensor_copy(nint source, ValueHandle target,
                                                  NativeError* error);

    [LibraryImport(Library)]
    public static partial Status sard_tensor_resize_string(nint value, nuint index, nuint length,
                                                           byte** bytes, NativeError* error);

    // The same, for lengths at which it is too brief to be worth telling the collector.
    [LibraryImport(Library, EntryPoint = nameof(sard_tensor_resize_string))]
    [SuppressGCTransition]
    public static partial Status ResizeShortString(nint value, nuint index, nuint length,
                                                   byte** bytes, NativeError* error);

    [LibraryImport(Library)]
    public static partial Status sard_container_create(Kind kind, nint* items, nuint count,
                                                       nint* value, NativeError* error);

    [LibraryImport(Library)]
    public static partial nint* sard_container_items(nint value, nuint* count);

    [LibraryImport(Library)]
    public static partial Kind sard_value_kind(nint value);

    [LibraryImport(Library)]
    public static partial nint sard_value_retain(nint value);

    [LibraryImport(Library)]
    public static partial void sard_value_free(nint value);

    [LibraryImport(Library)]
    public static partial Status sard_options_create(out OptionsHandle options, NativeError* error);

    [LibraryImport(Library)]
    public static partial Status sard_options_copy(OptionsHandle options, out OptionsHandle copy,
                                                   NativeError* error);

    [LibraryImport(Library)]
    public static partial void sard_options_free(nint options);

    [LibraryImport(Library, StringMarshalling = Utf8)]
    public static partial Status sard_options_set(OptionsHandle options, string name, string value,
                                                  NativeError* error);

    [LibraryImport(Library)]
    public static partial void sard_options_set_logger(
        OptionsHandle options, delegate* unmanaged<nint, OrtLoggingLevel, byte*, void> logger,
        nint user);

    [LibraryImport(Library, StringMarshalling = Utf8)]
    public static partial Status sard_engine_load(string path, OptionsHandle options,
                                                  out EngineHandle engine, NativeError* error);

    [LibraryImport(Library)]
    public static partial Status sard_engine_load_bytes(
        ReadOnlySpan<byte> bytes, nuint size, OptionsHandle options, out EngineHandle engine,
        NativeError* error);

    [LibraryImport(Library)]
    public static partial void sard_engine_free(nint engine);

    [LibraryImport(Library)]
    public static partial NativeModelInfo* sard_engine_info(nint engine);

    [LibraryImport(Library, StringMarshalling = Utf8)]
    public static partial Status sard_engine_find_input(EngineHandle engine, string name,
                                                        nuint* index, NativeError* error);

    [LibraryImport(Library, StringMarshalling = Utf8)]
    public static partial Status sard_engine_find_output(EngineHandle engine, string name,
                                                         nuint* index, NativeError* error);

    [LibraryImport(Library)]
    public static partial Status sard_run(nint engine, nint* inputs, nint* outputs,
                                          NativeRunOptions* options, NativeError* error);

    [LibraryImport(Library)]
    [return: MarshalAs(UnmanagedType.U1)]
    public static partial bool sard_probe(DeviceKind kind, nint report, nint user);
}
