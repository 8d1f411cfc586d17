"""How often our labels agree with those of R's label.switching.

Usage: python -m benchmarks.label_agreement
"""

from .compare import time_in_r
from .jobs.job import R
from .jobs.mixtures import agreement, run_relabel, switched_draws

DRAW_ALLOCATIONS = "z <- apply(p, 1:2, function(q) sample(length(q), 1, prob = q))"
PIVOT = "z[which.max(rowSums(log(apply(p, 1:2, max)))), ]"
PEERS = {
    "stephens": R("label.switching", "stephens(p)", "value$permutations"),
    "ecr": R(
        "label.switching", f"ecr({PIVOT}, z, dim(p)[3])", "value$permutations", DRAW_ALLOCATIONS
    ),
}

if __name__ == "__main__":
    print("| draws | method | stephens | ecr |\n|" + " --- |" * 4)
    for name, k in ("acidity", 3), ("galaxy", 3), ("galaxy", 6), ("simulated", 5):
        data = switched_draws(name, k)
        theirs = [time_in_r(peer, data)[1].reshape(k, -1).T for peer in PEERS.values()]
        for method in "posterior-mode", "normal-likelihood":
            ours = run_relabel(method, **data).permutations
            agreements = " | ".join(f"{agreement(ours, each):.1%}" for each in theirs)
            print(f"| {name}, K = {k} | {method} | {agreements} |")
