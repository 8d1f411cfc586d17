library(KernSmooth)

sample_lowess <- function(x, y, f) lowess(x, y, f, delta = 0)$y[c(1, 130, 400)]

answer <- function(x, y) {
  x <- x[, 1]
  curve <- locpoly(x, y, degree = 1, bandwidth = dpill(x, y))
  list(
    nrd0 = bw.nrd0(y), nrd = bw.nrd(y), sj = bw.SJ(y, nb = 100000, tol = 1e-8),
    locpoly_mse = mean((curve$y - 2 * sin(2 * pi * curve$x))^2),
    ksmooth = ksmooth(x, y, "normal", bandwidth = 0.2, x.points = c(0.25, 0.5))$y,
    lowess = sample_lowess(x, y, 2 / 3),
    lowess_tied = sample_lowess(floor(20 * x), floor(y^3), 0.12),
    lowess_skewed = sample_lowess(exp(9 * x), y^3, 0.2)
  )
}
