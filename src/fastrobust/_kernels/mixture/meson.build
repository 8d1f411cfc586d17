foreach name : [
  'e_step',
  'iterations',
]
  py.extension_module(name, name + '.pyx', subdir: kernels / 'mixture', kwargs: extension_options)
endforeach
