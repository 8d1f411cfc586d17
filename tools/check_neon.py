"""Check that each hot function of an aarch64 build has a loop with NEON arithmetic.

Usage: python tools/check_neon.py DIRECTORY, where that holds the built modules of _kernels/simd.
"""

import re
import subprocess
import sys
from pathlib import Path

HOT_FUNCTIONS = {
    "loops": """
        add_cell_moments add_moments add_scaled affine_clip collect_band compute_cross_products
        compute_distance_softmax compute_gram compute_gram_float32 compute_logarithms
        compute_power_derivatives compute_squared_distances count_below count_within dot
        evaluate_loss factor_cholesky find_band find_crossings find_max_magnitude multiply
        multiply_transposed pivot_rows solve_upper_right subtract_matvec sum_bisquare
        sum_bisquare_slope sum_capped_squares sum_check_loss sum_squares sum_values
    """,
    "smoothing_loops": "add_to_bins compute_robustness_weights sweep_block",
    "inference_loops": "add_influence_moments compute_variance_factors enlarge_residuals",
    "penalty_loops": "subtract_selected subtract_weighted",
    "glm_loops": "compute_working_rows invert_link standardise_response sum_count_moments",
}
FUNCTION = re.compile(r"^\w+ <\w+loops_([a-z0-9_]+)[^>]*>:\n(.*?)\n$", re.M | re.S)
# Floating-point arithmetic or a comparison, on two doubles or four floats.
VECTOR_INSTRUCTION = re.compile(r"^ *(\w+):\t(?:f(?!mov)|cm)\w+\tv\d+\.(?:2d|4s)", re.M)
CONDITIONAL_BRANCH = re.compile(r"^ *(\w+):\t(?:b\.\w+|[ct]bn?z)\t.*?(\w+) <", re.M)


def count_vector_instructions_in_loops(assembly: str) -> int:
    """A loop is the range of addresses from a conditional branch back to its target."""
    loops = [
        range(int(target, 16), int(source, 16))
        for source, target in CONDITIONAL_BRANCH.findall(assembly)
    ]
    addresses = (int(address, 16) for address in VECTOR_INSTRUCTION.findall(assembly))
    return sum(any(address in loop for loop in loops) for address in addresses)


def list_vectorised_functions(path: Path) -> set[str]:
    command = ["aarch64-linux-gnu-objdump", "--disassemble", "--no-show-raw-insn", path]
    functions = FUNCTION.findall(subprocess.check_output(command, text=True))
    return {name for name, assembly in functions if count_vector_instructions_in_loops(assembly)}


def main(directory: Path) -> None:
    scalar_functions = []
    for module, names in HOT_FUNCTIONS.items():
        [path] = directory.glob(f"{module}_baseline.*.so")
        missing = set(names.split()) - list_vectorised_functions(path)
        scalar_functions += [f"{module}.{name}" for name in sorted(missing)]
    if scalar_functions:
        sys.exit(f"These functions are absent or have no NEON loop: {', '.join(scalar_functions)}")
    print(f"All {len(' '.join(HOT_FUNCTIONS.values()).split())} hot functions have NEON loops.")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
