from fastrobust._kernels.runtime.thread_context import ThreadContext
from fastrobust._utils.types import Floats

class MixtureModel:
    def __init__(
        self,
        columns: Floats,
        n_components: int,
        concentration: float,
        shape: float,
        centre: Floats,
        precision: Floats,
        rate: Floats,
        thread_context: ThreadContext | None,
    ) -> None: ...
    def run_em(self, mixtures: Floats, max_iter: int, tolerance: float) -> Floats: ...
    def sample_posterior(
        self, state: Floats, burn_in: int, n_draws: int, thin: int, permute: bool, seed: int
    ) -> Floats: ...
    def compute_responsibilities(self, mixture: Floats) -> Floats: ...
    def compute_agreements(self, mixtures: Floats, reference: Floats) -> Floats: ...
