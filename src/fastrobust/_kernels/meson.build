kernels = 'fastrobust/_kernels'

subdir('runtime')
subdir('primitives')
subdir('simd')
subdir('statistics')
subdir('design')
subdir('solvers')
subdir('search')
subdir('covariance')
subdir('regression')
subdir('smoothing')
subdir('mixture')
subdir('bindings')
