import subprocess
import sys

SCRIPT = """
import sys
import fastinfo.compat.boosting, fastinfo.compat.dask
from fastinfo.compat import scipy, sklearn

for name in scipy.__all__:
    function = getattr(scipy, name)
    function(*[[1.0, 2.0]] * getattr(function, "nin", 2 if name == "jensenshannon" else 1))
sklearn.log_loss([0, 1], [0.2, 0.7])
sklearn.mutual_info_score([0, 1], ["a", "b"]), sklearn.normalized_mutual_info_score([0, 1], [0, 1])
print(*sys.modules)
"""


def test_no_peer_is_imported_for_ordinary_calls():
    run = subprocess.run([sys.executable, "-c", SCRIPT], capture_output=True, text=True, check=True)
    loaded = set(run.stdout.split())
    assert "fastinfo.compat.scipy" in loaded
    assert not loaded & {"scipy", "sklearn", "xgboost", "lightgbm", "dask", "torch", "pandas"}
