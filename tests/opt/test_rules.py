"""Each rule fires on its patterns, declines on their near misses, and keeps the answers."""

import re
from pathlib import Path

import cleanup_patterns
import fusion_patterns
import pytest
from running import assert_answers, optimised_graph, plain_answers
from sketch import Sketch

ROOT = Path(__file__).parents[2]
PATTERNS = cleanup_patterns.PATTERNS | fusion_patterns.PATTERNS
MISSES = [(name, twist) for name, pattern in PATTERNS.items() for twist in pattern.misses]


def with_and_without(rule, sketch, folder):
    settings = {"kernels": "reference"}
    with_rule = optimised_graph(sketch.model(), folder, **settings)
    return with_rule, optimised_graph(sketch.model(), folder, disabled_rules=rule, **settings)


@pytest.mark.parametrize("name", PATTERNS)
def test_rule_fires_on_every_spelling_of_its_pattern(name, tmp_path):
    pattern = PATTERNS[name]
    for seed in range(12):
        sketch = pattern.sketch(Sketch(seed))
        with_rule, without = with_and_without(pattern.rule, sketch, tmp_path)
        assert with_rule != without, f"seed {seed}"
        if pattern.gives:
            assert pattern.gives in [node.op_type for node in with_rule.node], f"seed {seed}"
        assert_answers(sketch, plain_answers(sketch), kernels="reference")


@pytest.mark.parametrize(("name", "twist"), MISSES)
def test_rule_declines_a_near_miss(name, twist, tmp_path):
    pattern = PATTERNS[name]
    for seed in range(4):
        sketch = pattern.sketch(Sketch(seed, twist))
        with_rule, without = with_and_without(pattern.rule, sketch, tmp_path)
        assert [node.op_type for node in with_rule.node] == [node.op_type for node in without.node]
        assert_answers(sketch, plain_answers(sketch), kernels="reference")


def test_the_manual_lists_exactly_the_rules_that_exist():
    sources = "".join(path.read_text() for path in (ROOT / "src/opt").glob("*.c"))
    manual = (ROOT / "docs/optimizer.md").read_text()
    rules = set(re.findall(r'\{"(\w+)", STAGE_', sources))
    assert rules >= {pattern.rule for pattern in PATTERNS.values()}
    assert set(re.findall(r"^\| `(\w+)` \|", manual, re.MULTILINE)) == rules
