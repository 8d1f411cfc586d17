library(robustbase)

answer <- function(x, y) {
  data <- data.frame(x = x[, 1], y = y)
  run <- function(psi) {
    fit <- nlrob(
      y ~ top / (1 + exp((middle - x) / width)), data, start = c(top = 9, middle = 4, width = 1.5),
      psi = psi, tol = 1e-10, maxit = 500, control = nls.control(tol = 1e-7, warnOnly = TRUE)
    )
    list(coef = unname(coef(fit)), scale = fit$Scale)
  }
  list(huber = run(.Mwgt.psi1("huber", 1.345)), bisquare = run(.Mwgt.psi1("bisquare", 4.685)))
}
