library(quantreg)

answer <- function(x, y) {
  lapply(list(c(0.25, 0.5, 0.75), c(0.1, 0.3, 0.5, 0.7, 0.9)), function(taus) {
    table <- anova(rq(y ~ x, tau = taus))$table
    list(taus = taus, df = table$ndf, statistic = table$Tn)
  })
}
