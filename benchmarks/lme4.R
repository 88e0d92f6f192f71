# Rscript lme4.R DATA.csv FORMULA: lme4's REML estimates, as CSV, under the names of bz.summary.
arguments <- commandArgs(trailingOnly = TRUE)
fit <- lme4::lmer(as.formula(arguments[2]), read.csv(arguments[1]))
term <- function(name) sub("(Intercept)", "intercept", name, fixed = TRUE)

fixed <- coef(summary(fit))
slopes <- sprintf("beta[%s]", rownames(fixed)[-1])
parts <- as.data.frame(lme4::VarCorr(fit))
scales <- ifelse(
  is.na(parts$var2),
  sprintf("%s_sd[%s]", parts$grp, term(parts$var1)),
  sprintf("%s_corr[%s, %s]", parts$grp, term(parts$var1), term(parts$var2))
)
scales[parts$grp == "Residual"] <- "sigma"
write.csv(row.names = FALSE, data.frame(
  name = c("intercept", slopes, scales),
  estimate = c(fixed[, 1], parts$sdcor),
  se = c(fixed[, 2], rep(NA, nrow(parts)))
))
