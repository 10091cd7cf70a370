"""The targets and mutations of bench/fuzz.py, from fixed seeds and without atheris."""

from random import Random

import pytest

from bench.fuzzing.mutation import mutate
from bench.fuzzing.targets import TARGETS

CASES = 60


@pytest.mark.parametrize("name", TARGETS)
def test_mutated_captures_give_a_result_or_a_clear_refusal(name):
    target, random = TARGETS[name], Random(name)
    seeds = target.seeds()
    results = [target.run(mutate(random.choice(seeds), random)) for _ in range(CASES)]
    # Cases that were all refused at the door would test nothing behind it.
    assert sum(map(bool, results)) > CASES // 4
