foreach name : [
  'absorbed_operator',
  'equations',
  'huber_band',
  'huber_newton',
  'irls',
  'least_squares',
  'level_effects',
  'm_estimator',
  'minimax',
  'simplex',
]
  py.extension_module(name, name + '.pyx', subdir: kernels / 'solvers', kwargs: extension_options)
endforeach
