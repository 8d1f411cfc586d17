foreach name : [
  'descent',
  'estimators',
  'high_breakdown',
  'newton',
  'standardisation',
]
  py.extension_module(name, name + '.pyx', subdir: kernels / 'penalty', kwargs: extension_options)
endforeach
