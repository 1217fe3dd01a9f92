"""Random models, each on its own mesh and strategies, agree with their twins in NumPy.

`python -m end_to_end.random_graphs` tries other seeds. MESHC_EMULATED_SEEDS=100:110 does so for the
CUDA emulator, where a large model can take ten minutes.
"""

import functools

import pytest
from support.cases import seeds
from support.cuda import build_emulated, needs_nvcc
from support.paths import MESHC

from end_to_end.random_graphs.coverage import wanted_features
from end_to_end.random_graphs.model import RandomModel, shared_source
from end_to_end.random_graphs.trial import FaultError, Trial

# From `python -m end_to_end.random_graphs 0:450 --cover`, after any change to what is drawn.
SEEDS = [
    *(11, 21, 75, 103, 105, 106, 130, 162, 174, 191, 192),
    *(255, 264, 278, 329, 344, 387, 394, 403, 412, 448),
]
EMULATED_SEEDS = [75, 169]

drawn = functools.cache(RandomModel)


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    path = tmp_path_factory.mktemp("random") / "models.cc"
    path.write_text(shared_source([drawn(seed) for seed in SEEDS]))
    return path


@pytest.mark.parametrize("seed", SEEDS)
def test_random_model(seed, source, tmp_path):
    trial = Trial(drawn(seed), tmp_path, MESHC)
    trial.run(trial.build(source))


@needs_nvcc
@pytest.mark.parametrize("seed", seeds("MESHC_EMULATED_SEEDS", EMULATED_SEEDS))
def test_random_model_on_emulated_gpus(seed, tmp_path):
    trial = Trial(drawn(seed), tmp_path, MESHC)
    build_emulated(tmp_path / "model.cc", tmp_path / "train", *trial.model.flags)
    trial.run()


def test_a_model_that_departs_from_its_twin_fails(tmp_path):
    trial = Trial(drawn(SEEDS[0]), tmp_path, MESHC)
    path = tmp_path / "model.cc"
    path.write_text(path.read_text().replace("m.minimize(", "m.minimize(1.0001 * "))
    with pytest.raises(FaultError, match=r"results differ.*loss 1"):
        trial.run(trial.build())


def test_the_seeds_cover_the_language():
    one_of_each_header = {"operator+=", "top_k", "dense", "expert_linear", "report_ranking", "lamb"}
    assert one_of_each_header <= wanted_features()
    covered = set().union(*(drawn(seed).features() for seed in SEEDS))
    assert sorted(wanted_features() - covered) == []
