foreach name : [
  'adaptive',
  'gm',
  'linear',
  'lms',
  'lp',
  'ls',
  'lts',
  'lts_scores',
  'm',
  'mm',
  'modal',
  'quantile',
  'quantile_scores',
  'rank',
  'registry',
  'report',
  'resample',
  's',
  'standard_errors',
  'theil_sen',
]
  py.extension_module(name, name + '.pyx', subdir: kernels / 'regression', kwargs: extension_options)
endforeach
