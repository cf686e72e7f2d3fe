"""Fit softmax regression with a Gaussian prior by L-BFGS, and plot bias against variance.

Needs SciPy, scikit-learn and Matplotlib. Saves softmax_regression.png.
"""

import numpy as np
from matplotlib.figure import Figure
from scipy.optimize import minimize
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

import fastinfo


def fit(features, labels, l2):
    """The coef and bias that minimise the mean cross-entropy plus l2 * sum(coef**2).

    scikit-learn's LogisticRegression(alpha) is the same model with l2 = alpha / (2 * len(labels)).
    """
    classes, width = labels.max() + 1, features.shape[1]

    def unpack(parameters):
        return parameters[classes:].reshape(classes, width), parameters[:classes]

    def loss_and_grad(parameters):
        coef, bias = unpack(parameters)
        loss, grads = fastinfo.linear_cross_entropy_and_grad(
            features, coef, labels, bias=bias, l2=l2, wrt=("coef", "bias")
        )
        return loss, np.concatenate([grads.bias, grads.coef.ravel()])

    start = np.zeros(classes * (width + 1))
    stopping = {"ftol": 0, "gtol": 1e-7}
    return unpack(minimize(loss_and_grad, start, jac=True, method="L-BFGS-B", options=stopping).x)


def main():
    images, labels = load_digits(return_X_y=True)
    # With so few training images, a weak prior lets the model memorise them.
    train_x, test_x, train_y, test_y = train_test_split(
        images / 16, labels, train_size=200, stratify=labels, random_state=0
    )
    strengths = np.logspace(-7, 0, 15)
    training, held_out = [], []
    print("      l2  training  held-out")
    for l2 in strengths:
        coef, bias = fit(train_x, train_y, l2)
        training.append(fastinfo.linear_cross_entropy(train_x, coef, train_y, bias=bias))
        held_out.append(fastinfo.linear_cross_entropy(test_x, coef, test_y, bias=bias))
        print(f"{l2:8.1e}  {training[-1]:8.3f}  {held_out[-1]:8.3f}")
    best = strengths[np.argmin(held_out)]
    print(f"Lowest held-out loss at l2 = {best:.1e}")

    figure = Figure(figsize=(7, 4), layout="constrained")
    axes = figure.subplots()
    axes.semilogx(strengths, training, "o-", label="training")
    axes.semilogx(strengths, held_out, "s-", label="held-out")
    axes.axvline(best, color="0.5", linestyle=":", label="lowest held-out loss")
    axes.set(xlabel="Strength of the prior (l2)", ylabel="Cross-entropy (nats)")
    axes.set_title("A weak prior overfits (variance); a strong one underfits (bias)")
    axes.legend()
    figure.savefig("softmax_regression.png", dpi=120)
    print("Saved softmax_regression.png")


if __name__ == "__main__":
    main()
