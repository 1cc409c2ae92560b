"""A quick, seeded pass of the fuzzer."""

import pytest
from fuzz import SOUND, trial
from seeds import KINDS


@pytest.mark.parametrize("kind", KINDS)
def test_a_damaged_file_is_refused_or_works(kind):
    outcomes = {number: trial(kind, number) for number in range(30)}
    assert {number: found for number, found in outcomes.items() if found not in SOUND} == {}
    assert "refused" in outcomes.values()
