"""threadpoolctl and joblib govern our threads."""

import pytest
from fresh_process import run_python
from threadpoolctl import threadpool_info, threadpool_limits

import fastinfo


@pytest.mark.parametrize(
    "imports",
    [
        "import fastinfo, threadpoolctl",
        "import threadpoolctl; threadpoolctl.threadpool_info(); import fastinfo",
    ],
)
def test_limits_apply_and_lift_in_any_import_order(imports):
    code = f"""
        {imports}
        with threadpoolctl.threadpool_limits(1):
            print(fastinfo.get_num_threads())
        print(fastinfo.get_num_threads())
    """
    assert run_python(code, FASTINFO_NUM_THREADS="3").split() == ["1", "3"]


def test_we_are_listed_once(isa, set_threads):
    set_threads(5)
    [ours] = [entry for entry in threadpool_info() if entry["user_api"] == "fastinfo"]
    assert (ours["num_threads"], ours["version"]) == (5, fastinfo.__version__)


@pytest.mark.parametrize(
    ("limits", "user_api", "threads"), [(2, "fastinfo", 2), (2, "blas", 5), (-1, "fastinfo", 5)]
)
def test_which_limits_reach_us(limits, user_api, threads, set_threads):
    set_threads(5)
    with threadpool_limits(limits, user_api):
        assert fastinfo.get_num_threads() == threads


def test_a_threadpoolctl_too_old_for_controllers_still_imports(tmp_path):
    (tmp_path / "threadpoolctl.py").write_text("__version__ = '3.1.0'")
    code = f"""
        import sys
        sys.path.insert(0, {str(tmp_path)!r})
        import fastinfo, threadpoolctl
        print(threadpoolctl.__version__)
    """
    assert run_python(code) == "3.1.0"


def test_joblib_workers_share_the_cores():
    code = """
        import fastinfo, joblib
        count = joblib.delayed(fastinfo.get_num_threads)
        print(joblib.cpu_count(), *joblib.Parallel(n_jobs=2)([count(), count()]))
    """
    cores, *threads = map(int, run_python(code).split())
    assert len(threads) == 2
    assert max(threads) <= max(cores // 2, 1)
