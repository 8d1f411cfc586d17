foreach name : [
  'correlation',
  'implicit_selection',
  'location_scale',
  'modal_bandwidth',
  'running_median',
  'scale',
  'selection',
  'univariate',
]
  py.extension_module(name, name + '.pyx', subdir: kernels / 'statistics', kwargs: extension_options)
endforeach
