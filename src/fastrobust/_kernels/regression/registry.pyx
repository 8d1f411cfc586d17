"""The table of estimator descriptors."""

from fastrobust._kernels.design.model cimport (
    ADAPTIVE, DESIGN_ADAPTIVE, GLM, GM, LMS, LP, LS, LTS, M, MM, MODAL, QUANTILE, RANK, S,
    THEIL_SEN,
)
from fastrobust._kernels.regression.adaptive cimport ADAPTIVE_ESTIMATOR
from fastrobust._kernels.regression.design_adaptive cimport DESIGN_ADAPTIVE_ESTIMATOR
from fastrobust._kernels.regression.glm cimport GLM_ESTIMATOR
from fastrobust._kernels.regression.gm cimport GM_ESTIMATOR
from fastrobust._kernels.regression.lms cimport LMS_ESTIMATOR
from fastrobust._kernels.regression.lp cimport LP_ESTIMATOR
from fastrobust._kernels.regression.ls cimport LS_ESTIMATOR
from fastrobust._kernels.regression.lts cimport LTS_ESTIMATOR
from fastrobust._kernels.regression.m cimport M_ESTIMATOR
from fastrobust._kernels.regression.mm cimport MM_ESTIMATOR
from fastrobust._kernels.regression.modal cimport MODAL_ESTIMATOR
from fastrobust._kernels.regression.quantile cimport QUANTILE_ESTIMATOR
from fastrobust._kernels.regression.rank cimport RANK_ESTIMATOR
from fastrobust._kernels.regression.s cimport S_ESTIMATOR
from fastrobust._kernels.regression.theil_sen cimport THEIL_SEN_ESTIMATOR
from fastrobust._kernels.runtime.errors cimport abort_with_message

cdef enum:
    TABLE_SIZE = 32

cdef const Estimator* ESTIMATORS[TABLE_SIZE]
ESTIMATORS[<int>ADAPTIVE] = &ADAPTIVE_ESTIMATOR
ESTIMATORS[<int>DESIGN_ADAPTIVE] = &DESIGN_ADAPTIVE_ESTIMATOR
ESTIMATORS[<int>GLM] = &GLM_ESTIMATOR
ESTIMATORS[<int>GM] = &GM_ESTIMATOR
ESTIMATORS[<int>LMS] = &LMS_ESTIMATOR
ESTIMATORS[<int>LP] = &LP_ESTIMATOR
ESTIMATORS[<int>LS] = &LS_ESTIMATOR
ESTIMATORS[<int>LTS] = &LTS_ESTIMATOR
ESTIMATORS[<int>M] = &M_ESTIMATOR
ESTIMATORS[<int>MM] = &MM_ESTIMATOR
ESTIMATORS[<int>MODAL] = &MODAL_ESTIMATOR
ESTIMATORS[<int>QUANTILE] = &QUANTILE_ESTIMATOR
ESTIMATORS[<int>RANK] = &RANK_ESTIMATOR
ESTIMATORS[<int>S] = &S_ESTIMATOR
ESTIMATORS[<int>THEIL_SEN] = &THEIL_SEN_ESTIMATOR


cdef bint is_registered(int kind) noexcept nogil:
    return 0 <= kind < TABLE_SIZE and ESTIMATORS[kind] != NULL


cdef const Estimator* get_estimator(EstimatorKind kind) noexcept nogil:
    if not is_registered(kind):
        abort_with_message("unregistered EstimatorKind in get_estimator")
    return ESTIMATORS[<int>kind]
