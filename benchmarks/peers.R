# Rscript bayesm.R MODEL FOLDER DRAWS SEED K KAPPA NU: one chain on whitened rows, where psi is the
# identity and the prior mean is zero. It writes the draws and the CPU seconds that sampling took.
suppressMessages(library(bayesm))
arguments <- commandArgs(trailingOnly = TRUE)
folder <- arguments[2]
numbers <- as.numeric(arguments[-(1:2)])
k <- numbers[3]; kappa <- numbers[4]; nu <- numbers[5]
y <- as.matrix(read.table(file.path(folder, "rows.txt")))
p <- ncol(y)
warm_up <- 500
mcmc <- list(R = numbers[1] + warm_up, keep = 1, nprint = 0)
kept <- -(1:warm_up)
set.seed(numbers[2])

if (arguments[1] == "gmm") {
  prior <- list(ncomp = k, Mubar = matrix(0, 1, p), A = matrix(kappa), nu = nu, V = diag(p), a = rep(1, k))
  time <- system.time(fit <- rnmixGibbs(list(y = y), prior, mcmc)$nmix)
  components <- t(sapply(fit$compdraw[kept], unlist))
  draws <- cbind(fit$probdraw[kept, ], components)
} else {
  # bayesm always learns alpha and the base. Ranges of no width, on the least grid, fix them.
  at <- function(value) value * c(1, 1 + 1e-9)
  clusters <- uniroot(function(m) digamma(m) - log(-digamma(1) + log(nrow(y))), c(1, 99), tol = 1e-12)$root
  prior <- list(
    Prioralpha = list(Istarmin = clusters, Istarmax = clusters + 1e-6, power = 1e-6),
    lambda_hyper = list(alim = at(kappa), nulim = at(log(nu - p + 1)), vlim = at(1 / nu))
  )
  time <- system.time(fit <- rDPGibbs(prior, list(y = y), c(mcmc, SCALE = FALSE, gridsize = 2)))
  stopifnot(abs(fit$alphadraw[kept] - 1) < 1e-4, abs(fit$nudraw[kept] - nu) < 1e-4)
  draws <- fit$nmix$zdraw[kept, ]
}
writeBin(c(time[["user.self"]] + time[["sys.self"]], t(draws)), file.path(folder, "draws.bin"))
