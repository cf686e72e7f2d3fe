"""Lets `threadpoolctl.threadpool_limits` govern our threads, if threadpoolctl is installed."""

from fastinfo import _dispatch, _runtime

try:
    from threadpoolctl import LibController, register
except ImportError:  # it is absent, or older than 3.2
    pass
else:

    class FastinfoController(LibController):
        user_api = internal_api = "fastinfo"
        # Libraries are found by file name, and other packages have an `_engine` too.
        filename_prefixes = (f"_kernels_{_dispatch.current_isa()}_float",)

        def get_num_threads(self) -> int:
            return _runtime.get_num_threads()

        def set_num_threads(self, num_threads: int) -> None:
            if num_threads > 0:  # callers pass 0 or -1 to mean no limit
                _runtime.set_num_threads(num_threads)

        def get_version(self) -> str:
            return _runtime.__version__

    register(FastinfoController)
