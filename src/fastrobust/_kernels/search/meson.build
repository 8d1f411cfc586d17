foreach name : [
  'damped_newton',
  'elemental',
  'exchange',
  'multistart',
  'projections',
  'regression_search',
  'sparse_directions',
  'subset',
]
  py.extension_module(name, name + '.pyx', subdir: kernels / 'search', kwargs: extension_options)
endforeach
