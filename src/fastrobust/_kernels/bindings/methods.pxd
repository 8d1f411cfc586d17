from fastrobust._kernels.design.model cimport Method
from fastrobust._kernels.primitives.loss_functions cimport Loss

cdef Loss convert_loss(object loss) except *

cdef class MethodConfig:
    cdef Method method
