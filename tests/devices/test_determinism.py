import gc
import random
import warnings
import weakref
from operator import attrgetter

import numpy as np
import pytest
import torch

from runner.algos.gail import Gail
from runner.devices.determinism import Flags, determinism
from runner.devices.graphs import without_garbage_collection
from runner.learners.sac import Sac
from runner.learners.update import graph_obstacle
from runner.runs.folder import RunFolder
from running import PAIRS, command, composed, custom, finish, options, tiny

pytestmark = pytest.mark.slow

every_learner = pytest.mark.parametrize("learner", options("learner"))


@pytest.mark.parametrize("algo, learner", PAIRS)
def test_only_rl_notices_a_negated_reward(algo, learner):
    words = [*tiny(algo, learner), "eval.every=16"]
    plain = finish("plain", *words)
    negated = finish("negated", *words, "env.wrappers=[tasks.Negated]")
    assert negated.random_return == -plain.random_return
    assert (negated.weights_sha256 == plain.weights_sha256) == (algo != "rl")


@every_learner
def test_a_new_process_repeats_the_weights_whatever_is_evaluated(learner):
    # This environment draws from NumPy's global generator, in evaluation too.
    words = [*tiny("gail", learner), *custom("Hover"), "env.id=tasks:Faulty-v0"]
    words += ["env.kwargs.fault=global_noise", "seed=3"]
    here = finish("here", *words)
    others = ["eval.every=7", "eval.episodes=3", "log.every=5", "checkpoint.every=9"]
    assert command(*words, *others, "hydra.run.dir=there").returncode == 0
    assert RunFolder("there").read_result().weights_sha256 == here.weights_sha256
    assert finish("other", *words, "seed=4").weights_sha256 != here.weights_sha256


def test_a_drawn_seed_is_recorded_and_repeats_the_run():
    first, second = (finish(name, *tiny(), "seed=null") for name in ("first", "second"))
    assert first.seed != second.seed
    assert RunFolder("first").read_config().seed == first.seed
    assert finish("again", *tiny(), f"seed={first.seed}").weights_sha256 == first.weights_sha256


@pytest.mark.parametrize(
    "mode, switched_on",
    [
        ("strict", {"deterministic_algorithms", "cudnn_deterministic"}),
        ("seeded", {"deterministic_algorithms", "warn_only", "cudnn_deterministic", "cudnn_tf32"}),
        ("fast", {"cudnn_benchmark", "cudnn_tf32", "matmul_tf32"}),
    ],
)
def test_flags_are_recorded_and_nothing_outlives_the_run(mode, switched_on):
    def process_state():
        generators = random.getstate(), np.random.get_state()[1].tolist()  # noqa: NPY002
        torch_state = torch.get_rng_state().tolist(), torch.get_num_threads(), Flags.current()
        return generators, torch_state, torch.utils.deterministic.fill_uninitialized_memory

    before = process_state()
    finish("run", *tiny(), f"determinism={mode}", "threads=2")
    assert process_state() == before
    recorded = RunFolder("run").read_info().determinism
    assert {name for name, on in recorded.items() if on} == switched_on


def precisions():
    """All that torch shows of both of its interfaces, its refusals to be read included."""
    owners = ["", "cuda.matmul.", "cudnn.", "cudnn.conv.", "cudnn.rnn.", "mkldnn.matmul."]
    names = [f"{owner}fp32_precision" for owner in owners]
    readers = map(attrgetter, [*names, "cuda.matmul.allow_tf32", "cudnn.allow_tf32"])
    found = [torch.get_deterministic_debug_mode()]
    for read in (*readers, lambda _: torch.get_float32_matmul_precision()):
        try:
            found.append(read(torch.backends))
        except RuntimeError:
            found.append("refused")
    return found


@pytest.mark.parametrize(
    "callers_code",
    [
        "pass",
        "backends.cuda.matmul.fp32_precision = 'tf32'",
        "backends.cudnn.conv.fp32_precision = 'ieee'",
        "backends.fp32_precision = 'tf32'",
        "backends.cuda.matmul.allow_tf32 = True; backends.cudnn.allow_tf32 = False",
        "torch.set_float32_matmul_precision('medium'); torch.set_deterministic_debug_mode('warn')",
    ],
)
def test_either_interface_to_tf32_may_be_in_use_and_is_put_back(callers_code):
    with determinism("seeded"):  # so that the other tests get their own settings back
        exec(callers_code, {"torch": torch, "backends": torch.backends})
        before = precisions()
        for mode, tf32 in (("strict", False), ("fast", True)):
            with determinism(mode):
                assert precisions()[-3:-1] == [tf32, tf32]
                assert (Flags.current().matmul_tf32, Flags.current().cudnn_tf32) == (tf32, tf32)
            assert precisions() == before
        finish("run", *tiny("bc"))
        assert precisions() == before


def test_an_operation_that_cannot_repeat_is_refused_warned_of_or_allowed():
    def scatter():
        torch.zeros(2).put_(torch.tensor([0, 0]), torch.ones(2))

    with determinism("strict"), pytest.raises(RuntimeError, match="deterministic implementation"):
        scatter()
    with determinism("seeded"), pytest.warns(UserWarning, match="deterministic implementation"):
        scatter()
    with determinism("fast"), warnings.catch_warnings(action="error"):
        scatter()


def test_a_subclass_is_captured_only_if_it_says_so_itself():
    class Counting(Gail):
        pass

    class Pure(Gail):
        capturable = True

    words = tuple(tiny())
    settings = composed(words).learner
    assert graph_obstacle(settings, Gail, Sac) is graph_obstacle(settings, Pure, Sac) is None
    assert graph_obstacle(settings, Counting, Sac) == "Counting does not set capturable = True"
    for word in ("cuda_graph=false", "features_extractor_class=networks.Sound"):
        assert graph_obstacle(composed((*words, f"learner.{word}")).learner, Gail, Sac)


def test_no_garbage_is_freed_during_a_graph_capture():
    class Cycle:
        def __init__(self):
            self.itself = self

    earlier = weakref.ref(Cycle())
    with without_garbage_collection():
        assert earlier() is None
        later = weakref.ref(Cycle())
        assert len([[] for _ in range(100_000)]) > gc.get_threshold()[0]
        assert later() is not None
    assert gc.isenabled()
