"""Efficiency, scale bias and test sizes of MM settings at n = 40, with 10 normal predictors."""

import numpy as np

import fastrobust as fr

METHODS = {
    "MM": fr.MM(),
    "LQQ": fr.MM(loss=fr.LQQ()),
    "design-adaptive": fr.MM(scale="design-adaptive"),
    "LQQ, design-adaptive": fr.MM(loss=fr.LQQ(), scale="design-adaptive"),
}


def main(count=1000):
    rng = np.random.default_rng(0)
    X, Y = rng.normal(size=(count, 40, 10)), rng.normal(size=(count, 40))
    classical_error = np.sum(fr.fit_batch(X, Y, method="ls").coef ** 2)
    print("method | efficiency | mean scale | coverage, hc2 | coverage, model | drop test size")
    for name, method in METHODS.items():
        fits = [fr.fit(x, y, method=method, workers=1) for x, y in zip(X, Y, strict=True)]
        values = [
            classical_error / sum(fit.coef @ fit.coef for fit in fits),
            np.mean([fit.scale for fit in fits]),
            *(
                np.mean([fit.conf_int(cov=cov).prod(axis=1) < 0 for fit in fits])
                for cov in ("hc2", "model")
            ),
            np.mean([fr.drop_test(fit, drop=[1, 2]).pvalue < 0.05 for fit in fits]),
        ]
        print(name, *(f"{value:.3f}" for value in values), sep=" | ")


if __name__ == "__main__":
    main()
