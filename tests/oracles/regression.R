library(MASS)
library(robustbase)

answer <- function(x, y) {
  design <- cbind(1, x)
  h <- (nrow(design) + ncol(design) + 1) %/% 2
  m_fit <- function(...) {
    fit <- rlm(design, y, acc = 1e-13, maxit = 5000, ...)
    list(coef = unname(coef(fit)), scale = fit$s, stderr = unname(coef(summary(fit))[, 2]))
  }
  by_seed <- function(run) lapply(1:11, function(seed) { set.seed(seed); run() })
  control <- lmrob.control(rel.tol = 1e-11, refine.tol = 1e-11, k.max = 5000, max.it = 5000)
  mm <- by_seed(function() lmrob.fit(design, y, control))
  s_scales <- sapply(mm, function(fit) fit$scale)
  lts <- by_seed(function() {
    raw <- ltsReg(x, y, mcd = FALSE)$raw.coefficients
    sum(sort((y - design %*% raw)^2)[1:h])
  })
  list(
    huber = m_fit(), proposal2 = m_fit(scale.est = "Huber"), bisquare = m_fit(psi = psi.bisquare),
    mm = unname(coef(mm[[which.min(s_scales)]])), s_scales = s_scales,
    h = h, lts_objectives = unlist(lts)
  )
}
