library(sandwich)

# The last two columns of x are clusters.
answer <- function(x, y) {
  k <- ncol(x)
  first <- x[, k - 1]
  second <- x[, k]
  fit <- lm(y ~ x[, 1:(k - 2)])
  lapply(list(
    hc2 = vcovHC(fit, "HC2"),
    hc3 = vcovHC(fit, "HC3"),
    cluster = vcovCL(fit, first, type = "HC1"),
    cr2 = vcovCL(fit, first, type = "HC2"),
    two_way_cluster = vcovCL(fit, cbind(first, second), type = "HC1"),
    two_way_cr2 = vcovCL(fit, cbind(first, second), type = "HC2"),
    hac = NeweyWest(fit, lag = 4, prewhite = FALSE)
  ), unname)
}
