"""Operators on strings."""

import numpy as np
import pytest
from support.classical import foreign_op
from support.graphs import (
    assert_agrees,
    assert_gives,
    assert_refused,
    build_op,
    check_op,
    i64,
    refuse_op,
    run_onnxruntime,
    strings,
)


@pytest.mark.parametrize(("action", "change"), [("LOWER", str.lower), ("UPPER", str.upper)])
def test_case_changes_as_in_python_without_any_locale(action, change):
    blocks = [
        *range(1, 0x180),
        *range(0x370, 0x530),
        *range(0x1E00, 0x2200),
        *range(0x10400, 0x10450),
    ]
    letters = [letter for letter in map(chr, blocks) if len(change(letter)) == 1]
    expected = strings([change(letter) for letter in letters])
    check_op("StringNormalizer", [strings(letters)], expected, case_change_action=action)


def test_case_change_may_lengthen_a_string():
    x, y = strings(["Ⱥ" * 300]), strings(["ⱥ" * 300])
    check_op("StringNormalizer", [x], y, case_change_action="LOWER", locale="xx_XX")


@pytest.mark.parametrize(("sensitive", "kept"), [(0, ["Ob"]), (1, ["ÜBER", "Ob"])])
def test_stopwords_are_dropped(sensitive, kept):
    x = strings([["ÜBER", "über", "Ob", ""]])
    check_op(
        "StringNormalizer",
        [x],
        strings([kept]),
        stopwords=["über", ""],
        is_case_sensitive=sensitive,
    )


def test_normalizer_refuses_several_rows():
    refuse_op("StringNormalizer", [strings([["a"], ["b"]])], r"expected \[words\]")


def test_concat_broadcasts_both_ways():
    x, y = strings([["a"], [""]]), strings(["", "é"])
    check_op("StringConcat", [x, y], strings([["a", "aé"], ["", "é"]]))


@pytest.mark.parametrize(
    ("text", "attributes", "parts"),
    [
        (" a\tb \n c ", {}, ["a", "b", "c"]),
        (" a b  c ", {"maxsplit": 1}, ["a", "b  c"]),
        ("--a----b", {"delimiter": "--"}, ["", "a", "", "b"]),
        ("a,b,", {"delimiter": ",", "maxsplit": 0}, ["a,b,"]),
        ("  ", {}, []),
    ],
)
def test_split(text, attributes, parts):
    expected = (strings([parts, [""] * len(parts)]), i64([len(parts), 0]))
    check_op("StringSplit", [strings([text, ""])], expected, **attributes)


def test_regex_must_match_the_whole_string_by_any_alternative():
    x = strings(["ab", "a", "ab\n", "xab", "é", ""])
    check_op("RegexFullMatch", [x], np.array([1, 1, 0, 0, 1, 0], bool), pattern="a|ab$|.")


def test_wrong_regex_is_explained():
    refuse_op(
        "RegexFullMatch", [strings(["a"])], "wrong at offset 2: missing closing", pattern="(a"
    )


def test_regex_that_would_take_for_ever_is_stopped():
    refuse_op("RegexFullMatch", [strings(["a" * 60 + "!"])], "match limit", pattern=r"(a+)+\d")


def tokenizer(x, **attributes):
    defaults = {"mark": 0, "mincharnum": 1, "pad_value": "#"}
    return foreign_op("com.microsoft", "Tokenizer", [x], **defaults | attributes)


@pytest.mark.parametrize(
    "attributes",
    [
        {"separators": [" ", ",+"]},
        {"separators": [" "], "mincharnum": 3, "mark": 1},
        {"separators": [""]},
        {"tokenexp": "."},
        {"tokenexp": "[a-z]+|[a-z]+é", "mincharnum": 2},
        {"tokenexp": r"^a|\bc", "mark": 1},
        {"tokenexp": "a*"},
        {"tokenexp": "z", "mark": 1},
    ],
)
def test_tokenizer_agrees_with_onnxruntime(attributes):
    x = strings([["aab cé,,d  ef", ""], ["aa", "éé x"]])
    assert_agrees(*tokenizer(x, **attributes), run_onnxruntime)


def test_tokenizer_takes_long_text():
    words = ["word", "w" * 5000] * 200
    assert_gives(*tokenizer(strings([" ".join(words)]), tokenexp=r"\w+"), [strings([words])])


def test_tokenizer_needs_one_way_of_cutting():
    assert_refused(*tokenizer(strings(["a"])), "one of the attributes")


NGRAMS = {
    "mode": "TF",
    "min_gram_length": 1,
    "max_gram_length": 3,
    "max_skip_count": 0,
    "ngram_counts": [0, 2, 8],
    "ngram_indexes": [5, 0, 1, 6, 3, 4],
    "pool_int64s": [1, 2, 1, 2, 2, 2, 0, 1, 1, 2, 0],
    "weights": [0.5, 1.5, 2.5, 3.5, 4.5, 5.5],
}


@pytest.mark.parametrize("mode", ["TF", "IDF", "TFIDF"])
@pytest.mark.parametrize(("shortest", "longest", "skips"), [(1, 3, 0), (1, 2, 2), (2, 3, 40)])
def test_ngram_counts_agree_with_onnxruntime(mode, shortest, longest, skips):
    x = np.random.default_rng(0).integers(4, size=(3, 30))
    lengths = {"min_gram_length": shortest, "max_gram_length": longest, "max_skip_count": skips}
    model, feeds = build_op("TfIdfVectorizer", [x], opset=21, **NGRAMS | lengths | {"mode": mode})
    assert_agrees(model, feeds, run_onnxruntime)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"ngram_counts": [0, 2, 99]}, "does not fit a pool of 11"),
        ({"ngram_indexes": [0, 1]}, "2 entries, expected 6"),
        ({"ngram_indexes": [0, 1, 2, 3, 4, -1]}, "holds -1"),
        ({"min_gram_length": 0}, "a range from 1 up"),
    ],
)
def test_malformed_pools_are_refused(changes, message):
    refuse_op("TfIdfVectorizer", [i64([1])], message, **NGRAMS | changes)
