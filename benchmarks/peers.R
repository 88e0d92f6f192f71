# Rscript peers.R PEER FOLDER DRAWS SEED: one chain on the data in FOLDER's text files. It writes the
# CPU seconds that sampling took, and then the draws.
arguments <- commandArgs(trailingOnly = TRUE)
folder <- arguments[2]
draws <- as.numeric(arguments[3])
seed <- as.numeric(arguments[4])
files <- list.files(folder, "txt$")
d <- lapply(file.path(folder, files), function(path) unname(drop(as.matrix(read.table(path)))))
names(d) <- sub(".txt", "", files)
warm_up <- 500
mcmc <- list(R = draws + warm_up, keep = 1, nprint = 0)
kept <- -(1:warm_up)
set.seed(seed)

seconds <- 0
timed <- function(call) {
  time <- system.time(result <- call)
  seconds <<- seconds + time[["user.self"]] + time[["sys.self"]]
  result
}

# Compiling the graph is not timed. The glm module updates coefficients in a block.
jags <- function(code, variables, inits = list()) {
  rjags::load.module("glm", quiet = TRUE)
  inits <- c(inits, .RNG.name = "base::Mersenne-Twister", .RNG.seed = seed)
  code <- textConnection(paste("model {", code, "}"))
  model <- suppressWarnings(rjags::jags.model(code, d, inits, n.adapt = 0, quiet = TRUE))
  timed(rjags::adapt(model, warm_up, end.adaptation = TRUE, progress.bar = "none"))
  if (model$iter() == 0) timed(update(model, warm_up, progress.bar = "none"))
  fit <- timed(rjags::jags.samples(model, variables, draws, progress.bar = "none"))
  do.call(cbind, lapply(fit[variables], function(values) t(matrix(values, ncol = draws))))
}

# Regressions get standardised data, whose first column is ones, and priors of sd 2.5. Mixtures get
# whitened rows, where psi is the identity and the prior mean is zero.
precision <- 2.5^-2
peers <- list(
  bayesm_linear = function() {
    prior <- list(A = diag(precision, ncol(d$X)), nu = 1, ssq = var(lm.fit(d$X, d$y)$residuals))
    fit <- timed(bayesm::runiregGibbs(d, prior, mcmc))
    cbind(fit$betadraw, sqrt(fit$sigmasqdraw))[kept, ]
  },
  mcmcpack_linear = function() {
    library(MCMCpack)
    fit <- timed(MCMCregress(y ~ X - 1, d, warm_up, draws, seed = seed, B0 = precision))
    cbind(fit[, -ncol(fit)], sqrt(fit[, ncol(fit)]))
  },
  jags_linear = function() jags("
    for (j in 1:length(X[1, ])) { b[j] ~ dnorm(0, 0.16) }
    sigma ~ dexp(1)
    for (i in 1:length(y)) { y[i] ~ dnorm(inprod(X[i, ], b), sigma^-2) }
  ", c("b", "sigma")),
  bayesm_logistic = function() {
    stacked <- matrix(0, 2 * nrow(d$X), ncol(d$X))
    stacked[c(FALSE, TRUE), ] <- d$X
    data <- list(p = 2, y = d$y + 1, X = stacked)
    fit <- timed(bayesm::rmnlIndepMetrop(data, list(A = diag(precision, ncol(d$X))), c(mcmc, nu = 50)))
    fit$betadraw[kept, ]
  },
  mcmcpack_logistic = function() {
    library(MCMCpack)
    step <- 2.38 / sqrt(ncol(d$X))
    timed(MCMClogit(y ~ X - 1, d, warm_up, draws, tune = step, seed = seed, B0 = precision))
  },
  jags_logistic = function() jags("
    for (j in 1:length(X[1, ])) { b[j] ~ dnorm(0, 0.16) }
    for (i in 1:length(y)) { y[i] ~ dbern(ilogit(inprod(X[i, ], b))) }
  ", "b"),
  jags_lasso = function() jags("
    shrinkage ~ dlnorm(log(2 * (length(X[1, ]) - 1)) / 2, 1)
    sigma ~ dexp(1)
    b[1] ~ dnorm(0, 0.16)
    for (j in 2:length(X[1, ])) { b[j] ~ ddexp(0, shrinkage / sigma) }
    for (i in 1:length(y)) { y[i] ~ dnorm(inprod(X[i, ], b), sigma^-2) }
  ", c("b", "sigma", "shrinkage")),
  bayesm_gmm = function() {
    p <- ncol(d$y)
    prior <- list(ncomp = d$k, Mubar = matrix(0, 1, p), A = matrix(d$kappa), nu = d$nu, V = diag(p), a = rep(1, d$k))
    fit <- timed(bayesm::rnmixGibbs(d["y"], prior, mcmc))$nmix
    part <- function(f) t(sapply(fit$compdraw[kept], function(draw) unlist(lapply(draw, f))))
    cbind(fit$probdraw[kept, ], part(function(one) one$mu), part(function(one) tcrossprod(one$rooti)))
  },
  jags_gmm = function() {
    d <<- c(d, list(ones = rep(1, d$k), zero = rep(0, ncol(d$y)), psi = diag(ncol(d$y))))
    jags("
      w ~ ddirch(ones)
      for (j in 1:k) {
        tau[1:length(zero), 1:length(zero), j] ~ dwish(psi, nu)
        raw[1:length(zero), j] ~ dmnorm(zero, tau[, , j])
        mu[1:length(zero), j] <- raw[, j] / sqrt(kappa)
      }
      for (i in 1:length(y[, 1])) {
        z[i] ~ dcat(w)
        y[i, ] ~ dmnorm(mu[, z[i]], tau[, , z[i]])
      }
    ", c("w", "mu", "tau"), list(z = rep_len(1:d$k, nrow(d$y))))
  },
  bayesm_dpmm = function() {
    # bayesm always learns alpha and the base. Ranges of no width, on the least grid, fix them.
    y <- as.matrix(d$y)
    at <- function(value) value * c(1, 1 + 1e-9)
    clusters <- uniroot(function(m) digamma(m) - log(-digamma(1) + log(nrow(y))), c(1, 99), tol = 1e-12)$root
    prior <- list(
      Prioralpha = list(Istarmin = clusters, Istarmax = clusters + 1e-6, power = 1e-6),
      lambda_hyper = list(alim = at(d$kappa), nulim = at(log(d$nu)), vlim = at(1 / d$nu))
    )
    fit <- timed(bayesm::rDPGibbs(prior, list(y = y), c(mcmc, SCALE = FALSE, gridsize = 2)))
    stopifnot(abs(fit$alphadraw[kept] - 1) < 1e-4, abs(fit$nudraw[kept] - d$nu) < 1e-4)
    fit$nmix$zdraw[kept, ]
  },
  jags_dpmm = function() jags("
    for (j in 1:(k - 1)) { v[j] ~ dbeta(1, 1) }
    v[k] <- 1
    left[1] <- 1
    for (j in 1:k) {
      w[j] <- v[j] * left[j]
      left[j + 1] <- left[j] * (1 - v[j])
      tau[j] ~ dgamma(nu / 2, 1 / 2)
      mu[j] ~ dnorm(0, kappa * tau[j])
    }
    for (i in 1:length(y)) {
      z[i] ~ dcat(w)
      y[i] ~ dnorm(mu[z[i]], tau[z[i]])
    }
  ", c("w", "mu", "tau"))
)

if (startsWith(arguments[1], "bayesm")) library(bayesm)
table <- peers[[arguments[1]]]()
writeBin(c(seconds, t(table)), file.path(folder, "draws.bin"))
