"""Being a good guest in a process: import, settings, threads, fork, signals and the FPU."""

import ctypes
import ctypes.util
import math
import os
import platform
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from fresh_process import run_python
from functions import CASES, KERNEL_CASES, Draw, each
from oracle import assert_same_bits, call

import fastinfo
from fastinfo import _dispatch, _runtime

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's own interfaces")


def test_import_and_use_load_nothing_but_numpy():
    loaded = run_python("""
        import sys, numpy
        sys.modules["threadpoolctl"] = None  # it is used only if it is installed
        before = set(sys.modules)
        import fastinfo
        fastinfo.cross_entropy([[1, 2]], [0])
        print(*{name.partition(".")[0] for name in set(sys.modules) - before})
    """).split()
    foreign = {name for name in loaded if "cython" not in name} - sys.stdlib_module_names
    assert foreign - {"numpy"} == {"fastinfo"}


@linux_only
def test_threads_start_only_for_a_large_call():
    code = """
        import os, numpy as np
        before = len(os.listdir("/proc/self/task"))
        import fastinfo
        for size in (10, 4_000_000):
            fastinfo.softmax(np.ones(size))
            print(len(os.listdir("/proc/self/task")) - before)
    """
    assert run_python(code, FASTINFO_NUM_THREADS="2").split() == ["0", "1"]


THREAD_COUNT = "import fastinfo; print(fastinfo.get_num_threads())"


def test_the_thread_count_follows_the_environment():
    assert run_python(THREAD_COUNT, OMP_NUM_THREADS="1") == "1"
    assert run_python(THREAD_COUNT, OMP_NUM_THREADS="1", FASTINFO_NUM_THREADS="3") == "3"


@linux_only
def test_the_thread_count_follows_cpu_affinity():
    pin = "import os; os.sched_setaffinity(0, [min(os.sched_getaffinity(0))]); "
    assert run_python(pin + THREAD_COUNT) == "1"


@linux_only
@pytest.mark.parametrize(
    ("imports", "binding"),
    [
        ("torch, fastinfo", {"OMP_PLACES": "threads"}),
        ("fastinfo, torch", {"OMP_PROC_BIND": "close"}),
    ],
)
def test_openmp_binding_leaves_us_our_threads_and_their_cores(imports, binding):
    pytest.importorskip("torch")
    if (threads := int(run_python(THREAD_COUNT))) < 2:
        pytest.skip("needs two cores")
    code = f"""
        import os, numpy, {imports}
        before = set(os.listdir("/proc/self/task"))
        x, elsewhere = numpy.ones((1000, 1000)), set()
        for _ in range(20):  # now and then, a worker that is held up is lent the caller's core
            fastinfo.softmax(x)
            worker = int(min(set(os.listdir("/proc/self/task")) - before))
            elsewhere |= os.sched_getaffinity(worker) - os.sched_getaffinity(0)
        print(fastinfo.get_num_threads(), bool(elsewhere))
    """
    assert run_python(code, **binding) == f"{threads} True"


@linux_only
def test_openmp_binding_does_not_widen_the_cores_we_were_given():
    pytest.importorskip("torch")
    pin = "import os; os.sched_setaffinity(0, [min(os.sched_getaffinity(0))]); import torch; "
    assert run_python(pin + THREAD_COUNT, OMP_PROC_BIND="true") == "1"


@linux_only
def test_a_worker_avoids_the_callers_core_but_follows_cores_set_from_outside():
    """A thread that hashes for ever stands for another library's spinning worker."""
    if len(os.sched_getaffinity(0)) < 2:
        pytest.skip("needs two cores")
    code = """
        import hashlib, os, threading, time, numpy, fastinfo
        endless = ("sha256", b"", b"", 2**31 - 1)
        threading.Thread(target=hashlib.pbkdf2_hmac, args=endless, daemon=True).start()
        x, cores = numpy.ones((2000, 1000)), os.sched_getaffinity(0)
        before = set(os.listdir("/proc/self/task"))
        fastinfo.softmax(x)
        [worker] = map(int, set(os.listdir("/proc/self/task")) - before)

        def cores_of_worker_with_caller_on(core):
            os.sched_setaffinity(0, [core])
            for _ in range(20):
                time.sleep(0.01)
                fastinfo.softmax(x)
                yield os.sched_getaffinity(worker)

        first, last = min(cores), max(cores)
        print(cores - {first} in cores_of_worker_with_caller_on(first))
        os.sched_setaffinity(worker, cores - os.sched_getaffinity(worker))
        given = os.sched_getaffinity(worker)
        later = [*cores_of_worker_with_caller_on(last), *cores_of_worker_with_caller_on(first)]
        print(all(each <= given for each in later), flush=True)
        os._exit(0)
    """
    assert run_python(code, FASTINFO_NUM_THREADS="2").split() == ["True", "True"]


@pytest.mark.parametrize(
    ("groups", "files", "quota"),
    [
        ("0::/", {}, math.inf),
        ("0::/", {"cpu.max": "max 100000"}, math.inf),
        ("0::/", {"cpu.max": "150000 100000"}, 1.5),
        ("0::/a/b", {"a/cpu.max": "200000 100000", "a/b/cpu.max": "400000 100000"}, 2),
        ("0::/a/b", {"a/b/cpu.max": "300000 100000", "c/cpu.max": "100000 100000"}, 3),
        ("0::/outside/the/container", {"cpu.max": "200000 100000"}, 2),
        ("4:cpu:/a", {"cpu/a/cpu.cfs_quota_us": "250", "cpu/a/cpu.cfs_period_us": "100"}, 2.5),
        ("4:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100"}, math.inf),
    ],
)
def test_the_cpu_quota_of_a_container(groups, files, quota, tmp_path):
    for name, text in (files | {"groups": groups}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    assert _runtime._cpu_quota(str(tmp_path), str(tmp_path / "groups")) == quota


def test_the_instruction_set_follows_the_environment():
    code = "from fastinfo import _dispatch; print(_dispatch.current_isa())"
    assert run_python(code, FASTINFO_ISA="baseline") == "baseline"
    with pytest.raises(ChildProcessError, match="FASTINFO_ISA"):
        run_python(code, FASTINFO_ISA="mmx")


def test_show_config_names_what_is_in_use(isa, set_threads, capsys):
    set_threads(37)
    fastinfo.show_config()
    shown = capsys.readouterr().out
    assert _dispatch.current_isa() == isa
    assert isa in shown
    assert "37" in shown


def test_calls_from_many_python_threads(set_threads):
    calls = [
        (case.name, *case.arguments(Draw((60, 1500), -1, np.float32))) for case in KERNEL_CASES
    ]
    wanted = [call(name, *args, **options) for name, args, options in calls]

    def repeat(number):
        set_threads(1 + number % 3)
        name, args, options = calls[number % len(calls)]
        result = getattr(fastinfo, name)(*args, **options)
        assert_same_bits([result], wanted[number % len(calls)])

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(repeat, range(4 * len(calls))))


@pytest.mark.skipif(os.name != "posix", reason="needs fork")
def test_children_forked_in_the_middle_of_a_call():
    code = """
        import os, signal, threading, numpy as np, fastinfo
        x = np.random.default_rng(0).standard_normal((500, 1000))
        wanted = fastinfo.softmax(x)

        def keep_busy():
            while True:
                fastinfo.logsumexp(x)

        threading.Thread(target=keep_busy, daemon=True).start()
        for _ in range(10):
            if (child := os.fork()) == 0:
                signal.alarm(60)
                os._exit(0 if np.array_equal(fastinfo.softmax(x), wanted) else 1)
            print(os.waitpid(child, 0)[1])
    """
    assert run_python(code, FASTINFO_NUM_THREADS="3").split() == ["0"] * 10


@pytest.mark.skipif(os.name != "posix", reason="needs SIGINT")
@pytest.mark.parametrize("threads", ["1", "2"])
def test_ctrl_c_stops_a_call_that_would_take_many_minutes(threads):
    """The signal comes from another Python thread, so this also shows that the GIL is released."""
    code = """
        import os, signal, threading, numpy as np, fastinfo
        signal.signal(signal.SIGINT, signal.default_int_handler)
        x = np.broadcast_to(np.float32(1), (4000, 10**9))
        short = np.broadcast_to(np.float32([1, 2, 3]), (10**12, 3))
        for slow in (
            lambda: fastinfo.logsumexp(x),
            lambda: fastinfo.entropy(x, axis=None),
            lambda: fastinfo.cross_entropy(short, short),
            lambda: fastinfo.binary_cross_entropy(x, x),
        ):
            try:
                threading.Timer(0.1, os.kill, (os.getpid(), signal.SIGINT)).start()
                slow()
            except KeyboardInterrupt:
                print(fastinfo.softmax(np.zeros((500_000, 2))).mean())
    """
    assert run_python(code, FASTINFO_NUM_THREADS=threads).split() == ["0.5"] * 4


@linux_only
@pytest.mark.parametrize("call", ["pairwise_js(x[:3000, :1000])", "logsumexp(x)"])
def test_python_exits_while_a_daemon_thread_is_in_a_call(call):
    """The slow exit handler outlasts the time after which a call looks for signals."""
    code = f"""
        import ctypes, threading, time, numpy as np, fastinfo
        x = np.broadcast_to(np.arange(10.0**6), (10**6, 10**6))
        libc = ctypes.CDLL(None)
        libc.__cxa_atexit(libc.usleep, ctypes.c_void_p(250_000), None)
        threading.Thread(target=lambda: fastinfo.{call}, daemon=True).start()
        time.sleep(0.05)
        print("exiting")
    """
    assert run_python(code, FASTINFO_NUM_THREADS="2") == "exiting"


@linux_only
@pytest.mark.skipif("asan" in os.environ.get("LD_PRELOAD", ""), reason="its frames are larger")
def test_every_function_runs_on_a_small_stack():
    """The thread gets 48 KiB beyond what Python and the C library need to start a call."""
    code = f"""
        import sys, threading, numpy as np
        sys.path.insert(0, {os.path.dirname(__file__)!r})
        import fastinfo
        from functions import CASES, Draw
        calls = [
            (getattr(fastinfo, case.name), *case.arguments(Draw(shape, -1, dtype)))
            for case in CASES
            for shape, dtype in [((40, 5), np.float16), ((2, 70_000), np.float32)]
            if not case.name.startswith("linear")  # BLAS has needs of its own
        ]
        done = []
        threading.stack_size((48 + 16) * 1024)
        thread = threading.Thread(target=lambda: done.extend(f(*a, **k) for f, a, k in calls))
        thread.start(), thread.join()
        print(len(done) == len(calls))
    """
    assert run_python(code, FASTINFO_NUM_THREADS="1") == "True"


def test_import_leaves_subnormals_alone():
    assert run_python("import fastinfo, sys; print(sys.float_info.min / 4 * 4 > 0)") == "True"


@each(CASES)
def test_a_call_leaves_subnormals_alone(case, isa):
    args, options = case.arguments(Draw((40, 3)))
    call(case.name, *args, **options)
    assert sys.float_info.min / 4 * 4 > 0


def test_a_refused_call_leaves_subnormals_alone(isa):
    with pytest.raises(ValueError, match="negative"):
        fastinfo.entropy([-1.0, 1.0])
    assert sys.float_info.min / 4 * 4 > 0


@linux_only
def test_the_callers_rounding_mode_is_kept_and_does_not_matter(isa, dtype, rng):
    libm = ctypes.CDLL(ctypes.util.find_library("m"))
    toward_zero = {"x86_64": 0xC00, "aarch64": 0xC00000}[platform.machine()]
    x, one, small = rng.standard_normal((300, 1000)).astype(dtype), 1.0, 1e-30
    wanted = fastinfo.softmax(x)
    assert libm.fesetround(toward_zero) == 0
    try:
        got, still_truncates = fastinfo.softmax(x), one - small < one
    finally:
        libm.fesetround(0)
    assert still_truncates
    assert_same_bits([got], [wanted])
