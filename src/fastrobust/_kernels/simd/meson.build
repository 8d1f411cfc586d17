# Built once for each instruction set. __init__.py selects one build at import.
builds = {'baseline': []}
if host_machine.cpu_family() == 'x86_64' and cc.has_argument('-march=x86-64-v4')
  builds += {
    'avx2': ['-march=x86-64-v3'],
    'avx512': ['-march=x86-64-v4', '-mprefer-vector-width=512'],
  }
endif
foreach build, flags : builds
  foreach name : ['loops', 'smoothing_loops', 'inference_loops', 'penalty_loops', 'glm_loops']
    build_args = flags + [f'-DPyInit_@name@=PyInit_@name@_@build@']
    py.extension_module(
      f'@name@_@build@', name + '.pyx', subdir: kernels / 'simd',
      kwargs: extension_options + {'c_args': c_args + build_args},
    )
  endforeach
endforeach
