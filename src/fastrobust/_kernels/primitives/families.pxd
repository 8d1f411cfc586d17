# The options of a generalised linear model.

cpdef enum Family:
    BINOMIAL
    POISSON
    GAMMA

cpdef enum Link:
    LOGIT
    PROBIT
    CLOGLOG
    LOG
    IDENTITY
    SQRT
    INVERSE

cpdef enum GLMEquations:
    LIKELIHOOD
    QUASI_LIKELIHOOD  # Huber's psi of the Pearson residuals, less its expectation
    RESISTANT         # the same, with weights against outliers, and an estimated overdispersion

# E[psi(r)], E[psi(r) r] and E[psi(r)**2] for Huber's psi and a standardised response r.
cdef struct HuberMoments:
    double mean
    double slope
    double square


cdef inline bint needs_positive_predictor(Link link) noexcept nogil:
    return link in (IDENTITY, SQRT, INVERSE)
