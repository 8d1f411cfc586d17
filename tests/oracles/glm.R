library(robustbase)

# The last three columns of x are the family (1 to 3), the trials and the offset.
answer <- function(x, y) {
  k <- ncol(x)
  X <- x[, 1:(k - 3)]
  family <- list(binomial(), poisson(), Gamma("log"))[[x[1, k - 2]]]
  if (x[1, k - 2] == 1) y <- cbind(y, x[, k - 1] - y)
  describe <- function(fit) list(coef = unname(coef(fit)), stderr = unname(sqrt(diag(vcov(fit)))))
  classical <- glm(y ~ X + offset(x[, k]), family, control = list(epsilon = 1e-14, maxit = 100))
  list(
    mle = c(describe(classical), deviance = deviance(classical)),
    robust = describe(glmrob(y ~ X, family, control = glmrobMqle.control(acc = 1e-12, maxit = 500)))
  )
}
