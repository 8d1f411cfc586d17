library(MASS)
library(quantreg)
library(robustbase)

answer <- function(x, y) {
  design <- cbind(1, x)
  table <- cbind(x, y)
  by_seed <- function(run) sapply(1:5, function(seed) { set.seed(seed); run() })
  check_loss <- function(tau) {
    r <- rq.fit.br(design, y, tau)$residuals
    sum(r * (tau - (r < 0)))
  }
  list(
    quantile_objectives = sapply(c(0.001, 0.1, 0.5, 0.75, 0.999), check_loss),
    lms_objectives = by_seed(function() {
      sort(residuals(lqs(x, y, method = "lms"))^2)[[(length(y) + 1) %/% 2]]
    }),
    mcd_log_determinants = if (ncol(table) > 1) by_seed(function() {
      best <- covMcd(table)$best
      if (length(best)) determinant(cov(table[best, ]))$modulus[[1]] else NA
    }),
    qn = Qn(y), sn = Sn(y), mad = mad(y), huber = huber(y, 1.345, tol = 1e-12)$mu,
    short_qn = sapply(2:12, function(n) Qn(y[1:n])), short_sn = sapply(2:12, function(n) Sn(y[1:n]))
  )
}
