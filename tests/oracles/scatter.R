library(robustbase)
library(rrcov)

answer <- function(x, y) {
  table <- cbind(x, y)
  if (nrow(table) > 300 || ncol(table) < 3 || nrow(table) < 2 * ncol(table) + 2) return(list())
  ogk <- covOGK(table, sigmamu = scaleTau2)
  # CovMrcd puts an absolute floor of 0.001 under each scale, so the data are given large units.
  standardized <- scale(table, apply(table, 2, median), apply(table, 2, Qn))
  mrcd <- CovMrcd(1000 * standardized, alpha = 0.75)
  set.seed(1)
  pca <- PcaHubert(table, k = 2, mcd = FALSE)
  list(
    ogk_location = ogk$center, ogk_covariance = ogk$cov, ogk_support = which(ogk$weights > 0) - 1,
    mrcd_regularization = mrcd@rho, mrcd_support = mrcd@best - 1,
    pca_h = pca@quan, pca_components = t(unname(unclass(pca@loadings)))
  )
}
