library(robustbase)

answer <- function(x, y) {
  data <- data.frame(x = x[, 1], group = factor(letters[x[, 2] + 1]), y = y)
  set.seed(1)
  fit <- lmrob(y ~ x * group, data, rel.tol = 1e-11, refine.tol = 1e-11, k.max = 5000, nResample = 5000)
  list(coef = unname(coef(fit)), scale = fit$scale)
}
