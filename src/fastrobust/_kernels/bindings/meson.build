foreach name : [
  'covariance',
  'inference',
  'levels',
  'glm',
  'groups',
  'methods',
  'penalty',
  'absorb',
  'mixture',
  'relabel',
  'replicates',
  'sample_resampling',
  'slopes',
  'smoothing',
  'statistics',
  'testing',
]
  py.extension_module(name, name + '.pyx', subdir: kernels / 'bindings', kwargs: extension_options)
endforeach
