from fastrobust._utils.types import Floats, Indices

def improve_labels(
    features: Floats, gradients: Floats, precision: Floats, labels: Indices
) -> None: ...
