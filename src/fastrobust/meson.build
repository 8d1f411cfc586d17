cc = meson.get_compiler('c')
numpy = dependency('numpy')
numpy_random = cc.find_library(
  'npyrandom',
  dirs: run_command(
    py, '-c', 'import numpy, os; print(os.path.join(numpy.__path__[0], "random", "lib"))',
    check: true,
  ).stdout().strip(),
)
libm = cc.find_library('m', required: false)

# No -ffast-math: reassociation would spoil the polynomial exp and the checks for NaN.
c_args = cc.get_supported_arguments(
  '-fno-trapping-math', '-fno-math-errno', '-ffp-contract=fast',
  '-Wno-psabi', '-Wno-unused-function', '-Wno-discarded-qualifiers',  # about Cython's own C
  '-fno-tree-loop-distribute-patterns',  # memset is far too slow for a few accumulators
)
c_args += ['-DNPY_NO_DEPRECATED_API=NPY_2_0_API_VERSION', '-DNPY_TARGET_VERSION=NPY_2_0_API_VERSION']
cython_args = [
  '-I', meson.project_source_root() / 'src',
  '-X', 'cdivision=True,wraparound=False,initializedcheck=False,binding=False,auto_pickle=False',
  '-X', 'boundscheck=' + (get_option('checked') ? 'True' : 'False'),
]

extension_options = {
  'c_args': c_args,
  'cython_args': cython_args,
  'dependencies': [numpy, numpy_random, libm],
  'install': true,
}

subdir('_kernels')
py.extension_module('capi', 'capi.pyx', subdir: 'fastrobust', kwargs: extension_options)
py.extension_module(
  'single', 'regression/single.pyx', subdir: 'fastrobust/regression', kwargs: extension_options,
)
