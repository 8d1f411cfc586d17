foreach name : [
  'absorbed',
  'loading',
  'model',
  'preconditioner',
]
  py.extension_module(name, name + '.pyx', subdir: kernels / 'design', kwargs: extension_options)
endforeach
