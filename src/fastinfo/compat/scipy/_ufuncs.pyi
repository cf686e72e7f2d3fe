import numpy as np

entr: np.ufunc
expit: np.ufunc
kl_div: np.ufunc
log_expit: np.ufunc
rel_entr: np.ufunc
xlog1py: np.ufunc
xlogy: np.ufunc
