library(robustbase)

# The default constants of these S scales are consistent to only four digits, so solve for them.
solve_chi <- function(psi, constants) {
  mean_chi <- function(k) {
    integrate(function(u) Mchi(u, constants(k), psi) * dnorm(u), -9, 9, rel.tol = 1e-9)$value
  }
  constants(uniroot(function(k) mean_chi(k) - 0.5, c(0.1, 1), tol = 1e-12)$root)
}
lqq_chi <- solve_chi("lqq", function(k) c(1.5 * k, k, 1.5))
hampel_chi <- solve_chi("hampel", function(k) k * c(1.5, 3.5, 8))

answer <- function(x, y) {
  describe <- function(..., chi = NULL) {
    set.seed(1)
    control <- lmrob.control(..., rel.tol = 1e-12, refine.tol = 1e-10, k.max = 5000, max.it = 5000)
    if (!is.null(chi)) control$tuning.chi <- chi
    fit <- lmrob(y ~ x, control = control)
    list(coef = unname(coef(fit)), scale = fit$scale, stderr = unname(sqrt(diag(vcov(fit)))))
  }
  list(
    ks2014 = describe(setting = "KS2014"),
    bisquare = describe(setting = "KS2014", psi = "bisquare"),
    lqq = describe(psi = "lqq", chi = lqq_chi),
    welsch = describe(psi = "welsh"),
    hampel = describe(psi = "hampel", chi = hampel_chi)
  )
}
