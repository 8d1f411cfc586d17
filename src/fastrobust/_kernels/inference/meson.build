foreach name : [
  'absorbed_hat',
  'basis',
  'clusters',
  'request',
  'sandwich',
  'scores',
  'serial',
]
  py.extension_module(name, name + '.pyx', subdir: kernels / 'inference', kwargs: extension_options)
endforeach
