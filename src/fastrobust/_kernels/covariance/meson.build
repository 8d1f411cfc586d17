foreach name : [
  'ellipsoid',
  'leverage',
  'marginal',
  'moments',
]
  py.extension_module(name, name + '.pyx', subdir: kernels / 'covariance', kwargs: extension_options)
endforeach
