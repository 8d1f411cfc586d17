"""Which x86-64 levels this CPU, and its operating system, can run.

It reads CPUID directly, because `__builtin_cpu_supports` lacks some of these features in Clang.
"""

cdef extern from *:
    """
    #if defined(__x86_64__) && defined(__GNUC__)
    #include <cpuid.h>
    static void read_cpuid(unsigned int leaf, unsigned int* r) {
        r[0] = r[1] = r[2] = r[3] = 0;  /* for a leaf that the CPU lacks */
        __get_cpuid_count(leaf, 0, r, r + 1, r + 2, r + 3);
    }
    static unsigned int read_xcr0(void) {
        unsigned int low, high;
        __asm__ volatile("xgetbv" : "=a"(low), "=d"(high) : "c"(0));
        return low;
    }
    #else
    #define read_cpuid(leaf, r) memset(r, 0, 4 * sizeof(unsigned int))
    #define read_xcr0() 0
    #endif
    """
    void read_cpuid(unsigned int leaf, unsigned int* registers)
    unsigned int read_xcr0()

cdef enum:
    EBX = 1
    ECX = 2
    OSXSAVE_BIT = 27     # of leaf 1's ECX. Without it, XGETBV is an illegal instruction
    AVX_STATE = 0x06     # bits of XCR0: the operating system saves the XMM and YMM registers
    AVX512_STATE = 0xE6  # and also the mask and ZMM registers

# The features that each build adds to the previous one, with Linux's names, as
# {(leaf, register): {name: bit}}. "avx2" is the psABI's levels v2 and v3, and "avx512" is v4.
REQUIRED_FEATURES = {
    "avx2": {
        (1, ECX): {
            "pni": 0, "ssse3": 9, "fma": 12, "cx16": 13, "sse4_1": 19, "sse4_2": 20, "movbe": 22,
            "popcnt": 23, "xsave": 26, "avx": 28, "f16c": 29,
        },
        (7, EBX): {"bmi1": 3, "avx2": 5, "bmi2": 8},
        (0x80000001, ECX): {"lahf_lm": 0, "abm": 5},
    },
    "avx512": {
        (7, EBX): {"avx512f": 16, "avx512dq": 17, "avx512cd": 28, "avx512bw": 30, "avx512vl": 31},
    },
}
REQUIRED_STATE = {"avx2": AVX_STATE, "avx512": AVX512_STATE}


def list_missing_features(build):
    """The features that `build` adds and that cannot be used here."""
    cdef unsigned int registers[4]
    missing = []
    for (leaf, index), bits in REQUIRED_FEATURES[build].items():
        read_cpuid(leaf, registers)
        missing += [name for name, bit in bits.items() if not registers[index] >> bit & 1]
    read_cpuid(1, registers)
    state = read_xcr0() if registers[<int>ECX] >> OSXSAVE_BIT & 1 else 0
    return missing + ["operating system support"] * bool(REQUIRED_STATE[build] & ~state)


def list_supported_builds():
    """The builds that can run here, narrowest first."""
    builds = ["baseline"]
    for build in REQUIRED_FEATURES:
        if list_missing_features(build):
            break
        builds.append(build)
    return builds
