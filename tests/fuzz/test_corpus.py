"""Replays each fuzz target's seeds and past findings."""

import os

import pytest

from fuzz.search import LIMITS
from fuzz.seeds import SEEDS, write_seeds
from support.programs import BUILD, run


@pytest.mark.parametrize("target", SEEDS)
def test_corpus_runs_clean(target, tmp_path):
    fuzzer = BUILD / "tests" / "fuzz" / f"fuzz-{target}"
    if not fuzzer.exists():
        pytest.skip("needs the fuzz targets, which make check-sanitized builds")
    inputs = sorted(write_seeds(target, tmp_path).iterdir())
    result = run(
        fuzzer, *LIMITS, *inputs, env=os.environ | {"SCHEDREC_FUZZ_ALL": "1"}, cwd=tmp_path
    )
    assert result.stderr.count("\nExecuted ") == len(inputs) > 0
