foreach name : [
  'huber_moments',
  'resistance',
  'working_model',
]
  py.extension_module(name, name + '.pyx', subdir: kernels / 'glm', kwargs: extension_options)
endforeach
