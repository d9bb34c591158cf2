using System.Text;

static class StringTests
{
    private static readonly string[] texts =
        ["plain", "", "größe", "日本語", "😀", "a\0b", "\0", new string('é', 100_000)];

    public static void Any_text_survives_a_run()
    {
        using var session = Open("twice");
        using var x = OrtValue.CreateFromStringTensor(texts.ToTensor());
        using var results = session.Run(null, ["x"], [x], ["y"]);
        Same(results[0].GetStringTensorAsArray(), [.. texts.Select(text => text + text)]);
    }

    public static void Elements_grow_and_shrink_without_harming_their_neighbours()
    {
        using var session = Open("twice");
        using OrtValue x = Strings(texts.Length), y = Strings(texts.Length);
        for (int shift = 0; shift < 2 * texts.Length; shift++)
        {
            string[] turned = [.. texts.Select((_, i) => texts[(i + shift) % texts.Length])];
            x.StringTensorSetElements(turned);
            session.Run(null, ["x"], [x], ["y"], [y]);
            for (int i = 0; i < turned.Length; i++)
                Same(y.GetStringElementAsSpan(i).ToArray(),
                     Encoding.UTF8.GetBytes(turned[i] + turned[i]));
            string[] doubled = y.GetStringTensorAsArray();
            y.StringTensorSetElementAt("changed", 0);
            Same(y.GetStringTensorAsArray(), ["changed", .. doubled[1..]]);
        }
    }

    public static void A_lone_surrogate_becomes_the_replacement_character()
    {
        using var x = Strings(4);
        x.StringTensorSetElements(["\uD800", "a\uDC00b", "end\uD83D", "\uDE00\uD83D"]);
        Same(x.GetStringTensorAsArray(), "\uFFFD", "a\uFFFDb", "end\uFFFD", "\uFFFD\uFFFD");
        Same<byte>(x.GetStringElementAsSpan(0).ToArray(), 0xEF, 0xBF, 0xBD);
    }

    public static void Text_of_each_length_and_width_is_encoded_as_the_framework_does()
    {
        const string edges = "\0a\u007F\u0080\u07FF\u0800\uD7FF\uD83D\uDE00\uE000\uFFFF";
        var random = new Random(1);
        using var x = Strings(1);
        for (int trial = 0; trial < 20_000; trial++)
        {
            char[] text = random.GetItems(edges.AsSpan(0, 1 + trial % edges.Length), trial % 41);
            x.StringTensorSetElementAt(text.AsSpan(), 0);
            Same(x.GetStringElementAsSpan(0).ToArray(), Encoding.UTF8.GetBytes(text));
        }
    }

    public static void Bytes_are_stored_as_they_are()
    {
        using var x = Strings(1);
        x.StringTensorSetElementAt(new byte[] { 0xFF, 0, 65 }, 0);
        Same<byte>(x.GetStringElementAsSpan(0).ToArray(), 0xFF, 0, 65);
        Equal(x.GetStringElement(0), "\uFFFD\0A");
    }

    public static void Wrong_indices_counts_and_nulls_are_refused()
    {
        using var x = Strings(2);
        Throws<ArgumentOutOfRangeException>(() => x.GetStringElementAsSpan(2));
        Throws<ArgumentOutOfRangeException>(() => x.StringTensorSetElementAt("a", -1));
        Refused(() => x.StringTensorSetElements(["a"]), "is 1, expected 2");
        Throws<ArgumentException>(() => x.StringTensorSetElements(["a", null!]),
                                  "String 1 is null");
        Refused(() => x.GetTensorMutableRawData(), "no raw bytes");
    }
}
