foreach name : [
  'cpu',
  'thread_context',
  'threads',
]
  py.extension_module(name, name + '.pyx', subdir: kernels / 'runtime', kwargs: extension_options)
endforeach
