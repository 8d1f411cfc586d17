library(car)

answer <- function(x, y) {
  data <- data.frame(a = factor(x[, 1]), b = factor(x[, 2]), c = factor(x[, 3]), x = x[, 4], y = y)
  formulas <- c("y ~ a * b * c", "y ~ a * x + b", "y ~ a * b + poly(x, 2)", "y ~ a / b + x")
  tables <- sapply(formulas, simplify = FALSE, function(formula) {
    table <- head(Anova(lm(as.formula(formula), data)), -1)
    list(term = rownames(table), df = table$Df, statistic = table$F, pvalue = table$P)
  })
  nested <- anova(lm(y ~ x + as.numeric(a), data), lm(y ~ poly(x, 3) + a * b, data))
  list(tables = tables, nested = list(df = nested$Df[2], pvalue = nested$P[2]))
}
