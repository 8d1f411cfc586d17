library(WRS2)

summarize_test <- function(test) list(interval = unname(test$conf.int), pvalue = test$p.value)

# The same designs as tests/stats/test_anova.py builds from the two samples.
analyse_designs <- function(x, y) {
  i <- seq_len(3 * length(x)) - 1
  d <- data.frame(
    value = c(x, y, x * y), a = factor(i %% 7 %% 3), b = factor(i %% 2), c = factor(i %/% 4 %% 2),
    time = factor(i %/% length(x)), id = factor(i %% length(x)),
    arm = factor(i %% length(x) %% 2)
  )
  one <- t1way(value ~ a, d, nboot = 2)
  two <- t2way(value ~ a * b, d)
  within <- rmanova(d$value, d$time, d$id)
  # bwtrim gives every group the first group's degrees of freedom, so the groups are made equal.
  balanced <- droplevels(d[i %% length(x) < length(x) %/% 2 * 2, ])
  mixed <- bwtrim(value ~ arm * time, id = id, data = balanced)
  pairs <- lincon(value ~ a, d)$comp
  three <- if (length(x) > 50) t3way(value ~ a * b * c, d)
  list(
    one_way = c(one$df1, one$df2, one$test, one$p.value),
    two_way = c(two$Qa, two$Qb, two$Qab),
    two_way_pvalues = c(two$A.p.value, two$B.p.value, two$AB.p.value),
    three_way = unlist(three[c("Qa", "Qb", "Qc", "Qab", "Qac", "Qbc", "Qabc")], use.names = FALSE),
    within = c(within$df1, within$df2, within$test, within$p.value),
    mixed = list(
      c(mixed$A.df, mixed$Qa, mixed$A.p.value), c(mixed$B.df, mixed$Qb, mixed$B.p.value),
      c(mixed$AB.df, mixed$Qab, mixed$AB.p.value)
    ),
    contrasts = unname(pairs[, 3:6])
  )
}

analyse_pairs <- function(x, y) {
  long <- data.frame(value = c(x, y), group = factor(rep(1:2, each = length(y))))
  summarize_correlation <- function(test) c(test$cor, test$test, test$p.value)
  effect <- akp.effect(value ~ group, long, nboot = 4000)
  quantiles <- qcomhd(value ~ group, long, q = c(0.25, 0.5, 0.75), nboot = 4000, ADJ.CI = FALSE)
  quantiles <- quantiles$partable[order(quantiles$partable$q), ]
  list(
    bend = summarize_correlation(pbcor(x, y)), winsorized = summarize_correlation(wincor(x, y)),
    bend_interval = pbcor(x, y, ci = TRUE, nboot = 4000)$cor_ci,
    standardized = c(effect$AKPeffect, effect$AKPci),
    explanatory = yuen(value ~ group, long)$effsize,
    quantiles = unname(as.matrix(quantiles[, c("est1", "est2", "ci.low", "ci.up")]))
  )
}

answer <- function(x, y) {
  x <- x[, 1]
  long <- data.frame(value = c(x, y), group = factor(rep(1:2, each = length(y))))
  set.seed(1)
  list(
    yuen = summarize_test(yuen(value ~ group, long)), paired = summarize_test(yuend(x, y)),
    bootstrap_t = summarize_test(yuenbt(value ~ group, long, nboot = 20000)),
    median = summarize_test(pb2gen(value ~ group, long, est = "median", nboot = 20000)),
    continuous = c(analyse_designs(x, y), analyse_pairs(x, y)),
    tied = c(analyse_designs(round(2 * x), round(2 * y)), analyse_pairs(round(2 * x), round(2 * y)))
  )
}
