foreach name : [
  'gauss_series',
  'local',
]
  py.extension_module(name, name + '.pyx', subdir: kernels / 'smoothing', kwargs: extension_options)
endforeach
