foreach name : [
  'families',
  'loss_functions',
]
  py.extension_module(name, name + '.pyx', subdir: kernels / 'primitives', kwargs: extension_options)
endforeach
