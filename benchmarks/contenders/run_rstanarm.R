# Usage: Rscript run_rstanarm.R CORES JOB.json RESULT.json
suppressMessages(library(rstanarm))
arguments <- commandArgs(trailingOnly = TRUE)
cores <- as.integer(arguments[1])
job <- jsonlite::read_json(arguments[2])
tables <- lapply(job$models, function(model) read.csv(model$path))
families <- list(gaussian = gaussian(), bernoulli = binomial(), negative_binomial = neg_binomial_2())

fit <- function(model, table, seed) {
  fitter <- if (grepl("|", model$formula, fixed = TRUE)) stan_glmer else stan_glm
  do.call(fitter, list(
    as.formula(model$formula), data = table, family = families[[model$family]],
    chains = 4, iter = 2000, cores = cores, seed = seed, refresh = 0
  ))
}

# Over the parameters that a summary shows, which leaves out each group's own effect.
least_ess <- function(fit) {
  draws <- as.array(fit)
  shown <- !startsWith(dimnames(draws)[[3]], "b[")
  min(apply(draws[, , shown, drop = FALSE], 3, posterior::ess_bulk))
}

one_pass <- function(seed) {
  start <- Sys.time()
  fits <- Map(fit, job$models, tables, seed)
  elpd <- if (job$loo) lapply(fits, function(f) loo(f, cores = cores)$estimates[1, 1]) else list()
  seconds <- as.numeric(Sys.time() - start, units = "secs")
  versions <- paste0("rstanarm ", packageVersion("rstanarm"), ", loo ", packageVersion("loo"))
  list(seconds = seconds, elpd = elpd, ess = lapply(fits, least_ess), version = versions)
}

invisible(one_pass(1))
jsonlite::write_json(one_pass(2), arguments[3], auto_unbox = TRUE, digits = NA)
