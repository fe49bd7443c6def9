"""Several ranks under a real mpiexec. The programs that they run are in on_ranks.py.

MPIEXEC gives another launcher than the one beside Python, with its options.
"""

import os
import runpy
import shlex
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from tinynet import distributed, gluon, nn
from tinynet.core import extras
from tinynet.kernels import choice

PROGRAMS = Path(__file__).with_name("on_ranks.py")
AS_ONE_PROCESS = [
    "twenty_steps", "uneven_batches", "in_float64", "accumulating", "clipping",
    "freezing_and_overwriting", "a_layer_that_one_rank_reaches", "fitting",
]  # fmt: skip
OWN = [
    "samples_seen", "dropout_masks", "running_means", "resumed_and_not", "threads", "sums",
    "update_alone", "progress_shown", "mixed_sums", "sizes_in_children",
]  # fmt: skip


def python(*arguments, ranks=0, **env):
    launcher = []
    if ranks:
        pytest.importorskip("mpi4py")
        mpiexec = shutil.which("mpiexec", path=Path(sys.executable).parent)
        chosen = shlex.split(os.environ.get("MPIEXEC", ""))
        launcher = [*(chosen or [mpiexec or pytest.skip("pip install mpich")]), "-n", str(ranks)]
    env = os.environ | {"TINYNET_NUM_THREADS": "", "TINYNET_PATH": "reference"} | env
    env |= {"OPENBLAS_NUM_THREADS": "1", "MPIEXEC_TIMEOUT": "100"}
    command = [*launcher, sys.executable, *map(str, arguments)]
    return subprocess.run(command, env=env, capture_output=True, text=True, timeout=90)


@pytest.fixture(scope="module")
def two(tmp_path_factory):
    """What each program returned on the two ranks, all from one job."""
    folder, names = tmp_path_factory.mktemp("ranks"), AS_ONE_PROCESS + OWN
    job = python(PROGRAMS, folder, *names, ranks=2)
    assert job.returncode == 0, job.stderr
    results = {name: [np.load(folder / f"{name}.{r}.npy") for r in (0, 1)] for name in names}
    return SimpleNamespace(**results)


@pytest.mark.parametrize("name", AS_ONE_PROCESS)
def test_two_ranks_end_with_the_weights_of_one_process(two, name):
    first, second = getattr(two, name)
    np.testing.assert_array_equal(first, second)
    alone = runpy.run_path(str(PROGRAMS))[name]()
    np.testing.assert_allclose(first, alone, 0, 1e-12 if name == "in_float64" else 1e-5)


def test_every_epoch_holds_every_sample_once(two):
    epochs = np.hstack([seen.reshape(3, -1) for seen in two.samples_seen])
    assert (np.sort(epochs) == np.arange(11)).all()
    assert len(np.unique(epochs, axis=0)) == 3


def test_no_two_dropout_masks_are_alike(two):
    assert len(np.unique(np.vstack(two.dropout_masks), axis=0)) == 6


def test_running_statistics_are_the_mean_over_the_ranks_that_had_data(two):
    # The ranks see 4 and 8, then rank 0 alone sees 4. Each step goes half of the way.
    assert [means.tolist() for means in two.running_means] == [[3, 3.5]] * 2


def test_the_files_of_rank_zero_resume_every_rank_exactly(two):
    for straight, resumed in two.resumed_and_not:
        np.testing.assert_array_equal(straight, resumed)


def test_only_rank_zero_shows_progress(two):
    first, second = map(str, two.progress_shown)
    assert "epoch 2/2" in first and second == ""


def test_sums_count_booleans(two):
    assert [total.tolist() for total in two.sums] == [[2, 1]] * 2


def test_ranks_may_pass_different_dtypes(two):
    assert [totals.tolist() for totals in two.mixed_sums] == [[1.5, 0.35, 199]] * 2


def test_the_children_of_a_rank_are_plain_programs(two):
    assert [sizes.tolist() for sizes in two.sizes_in_children] == [[2, 1, 1, 1]] * 2


def test_update_refuses_gradients_that_were_not_summed(two):
    assert all("call allreduce_grads()" in str(message) for message in two.update_alone)


def test_ranks_divide_the_cores_unless_told_otherwise(two, monkeypatch):
    monkeypatch.delenv("TINYNET_NUM_THREADS", raising=False)
    assert two.threads == [max(choice._default_threads() // 2, 1)] * 2
    program = "import tinynet; print(tinynet.get_num_threads(), end='')"
    assert python("-c", program, ranks=2, TINYNET_NUM_THREADS="3").stdout == "33"


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("raises", "ValueError: a bad batch"),
        ("raises_before_mpi_starts", "ValueError: a missing file"),
        ("sums_other_shapes", "passed sum_over_ranks different shapes"),
        ("stops_early", "rank 1 has ended, but rank 0 still needs it"),
        ("builds_another_net", "ranks 0 and 1 have different parameters"),
    ],
)
def test_a_failing_rank_ends_the_job(tmp_path, name, message):
    job = python(PROGRAMS, tmp_path, name, ranks=2)
    assert job.returncode != 0
    assert message in job.stderr
    assert "failed, which ends the job" in job.stderr


def test_the_example_learns_on_two_ranks():
    job = python(Path(__file__).parents[1] / "examples/distributed.py", "--epochs", 1, ranks=2)
    *words, accuracy = job.stdout.split(" ")
    assert " ".join(words) == "epoch 1: 2 rank(s), test accuracy", job.stderr
    assert float(accuracy) > 0.65


@pytest.mark.parametrize(
    "env",
    [{}, {"PMIX_RANK": "0"}, {"PMIX_RANK": "0", "SLURM_NTASKS": "1"}, {"SLURM_NTASKS": "4"}],
)
def test_a_lone_process_does_not_load_mpi(env):
    program = (
        "import sys; from tinynet import distributed as d;"
        "print(d.rank(), d.size(), d.sum_over_ranks(2), 'mpi4py' in sys.modules)"
    )
    assert python("-c", program, **env).stdout == "0 1 2 False\n"


def test_a_rank_of_a_job_of_unknown_size_does_not_train_alone():
    job = python("-c", "from tinynet import distributed; distributed.size()", PMIX_RANK="1")
    assert job.returncode and "Set PMIX_SIZE" in job.stderr


def test_the_wrong_mpiexec_is_noticed(monkeypatch):
    lone = SimpleNamespace(COMM_WORLD=SimpleNamespace(size=1))
    monkeypatch.setitem(sys.modules, "mpi4py.MPI", lone)
    monkeypatch.setenv("OMPI_COMM_WORLD_SIZE", "4")
    with pytest.raises(RuntimeError, match="started 4 ranks, but MPI sees 1"):
        distributed.Job()


def test_a_missing_package_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "mpi4py", None)
    monkeypatch.setenv("PMI_SIZE", "2")
    with pytest.raises(ImportError, match="pip install mpi4py"):
        distributed.Job()


def test_a_broken_package_is_not_called_missing(tmp_path, monkeypatch):
    (tmp_path / "half_installed.py").write_text("import its_own_dependency")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(ImportError, match="No module named 'its_own_dependency'"):
        extras.require("half_installed", "This test")


def test_bad_arguments():
    with pytest.raises(TypeError, match="takes numbers, got 'one'"):
        distributed.sum_over_ranks("one")
    with pytest.raises(ValueError, match=r"dist_sync.*got 'dist_async'"):
        gluon.Trainer(nn.Dense(1).collect_params(), "sgd", kvstore="dist_async")
