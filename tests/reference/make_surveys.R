# Writes surveys.json. Run it from the root of the repository: Rscript tests/reference/make_surveys.R
suppressMessages({library(survey); library(sandwich); library(quantreg); library(jsonlite)})
options(survey.lonely.psu = "adjust")

read <- function(file) {
  own <- file.path("tests/data", file)
  read.csv(if (file.exists(own)) own else file.path("src/credibly/datasets", file))
}
columns <- function(names) if (length(names)) reformulate(unlist(names))
estimates <- function(values, errors, names) {
  setNames(Map(function(v, e) list(estimate = v, se = e), unname(values), unname(errors)), names)
}
glm_of <- function(family) function(formula, design) svyglm(formula, design, family = family)

# `added` holds further columns, as expressions that R and pandas both read.
case <- function(name, file, formula, family, survey, names, tool = glm_of(gaussian()),
                 added = list(), mean_of = NULL, within = NULL) {
  d <- read(file)
  for (column in names(added)) d[[column]] <- 1 * eval(parse(text = added[[column]]), d)
  ids <- if (is.null(survey$clusters)) ~1 else columns(survey$clusters)
  design <- svydesign(ids, strata = columns(survey$strata), weights = columns(survey$weights),
                      fpc = columns(survey$fpc), data = d, nest = TRUE)
  inside <- if (is.null(survey$subset)) rep(TRUE, nrow(d)) else d[[survey$subset]] == 1
  # Thousands of single rows have no leverage to speak of, and as many replicates.
  replicates <- if (degf(design) < 2000) suppressWarnings(as.svrepdesign(design, mse = TRUE))[inside, ]
  design <- design[inside, ]
  fit <- tool(as.formula(formula), design)
  own <- seq_along(names)
  found <- list(name = name, data = file, formula = formula, family = family, survey = survey,
                added = added, df = degf(design),
                parameters = estimates(coef(fit)[own], sqrt(diag(vcov(fit)))[own], names))
  if (!is.null(replicates)) {
    # svycoxph cannot find its columns among replicates.
    cox <- function(w, rows) coef(coxph(as.formula(formula), cbind(rows, w = w)[w > 0, ], w, robust = FALSE))
    refits <- if (family == "cox") withReplicates(replicates, cox) else tool(as.formula(formula), replicates)
    errors <- sqrt(diag(vcov(refits)))
    found$jackknife <- as.list(setNames(errors[own], names))
  }
  if (!is.null(mean_of)) {
    means_in <- function(design) if (is.null(within)) svymean(columns(mean_of), design) else
      svyby(columns(mean_of), columns(within), design, svymean)
    means <- means_in(design)
    found$jackknife_of_means <- I(unname(c(SE(means_in(replicates)))))
    found$within <- within
    found$means <- unname(estimates(coef(means), SE(means), names(coef(means))))
  }
  found
}

logistic <- glm_of(quasibinomial())
examined <- list(weights = "WTMEC2YR", strata = "SDMVSTRA", clusters = "SDMVPSU")
races <- c("Intercept", paste0("factor(race)[T.", 2:4, "]"))
slopes <- c("Intercept", "ell", "meals")
cases <- list(
  case("schools_strata", "apistrat.csv", "api00 ~ ell + meals + mobility", "gaussian",
       list(weights = "pw", strata = "stype", fpc = "fpc"), c(slopes, "mobility"), mean_of = "api00"),
  case("cholesterol", "nhanes.csv", "HI_CHOL ~ factor(race) + RIAGENDR", "bernoulli", examined,
       c(races, "RIAGENDR"), logistic),
  case("cholesterol_women", "nhanes.csv", "HI_CHOL ~ factor(race)", "bernoulli",
       c(examined, subset = "woman"), races, logistic),
  case("one_stage", "apiclus1.csv", "api00 ~ ell + meals", "gaussian",
       list(weights = "pw", clusters = "dnum", fpc = "fpc"), slopes, mean_of = "api00"),
  case("two_stages", "apiclus2.csv", "api00 ~ ell + meals", "gaussian",
       list(clusters = c("dnum", "snum"), fpc = c("fpc1", "fpc2")), slopes, mean_of = "api00"),
  case("second_stage_matters", "apiclus2.csv", "api00 ~ ell + meals", "gaussian",
       list(clusters = c("dnum", "snum"), fpc = c("districts", "fpc2")), slopes,
       added = list(districts = "42 + 0 * fpc1"), mean_of = "api00"),
  case("fpc_as_a_share", "apiclus1.csv", "api00 ~ ell + meals", "gaussian",
       list(clusters = "dnum", fpc = "share"), slopes, added = list(share = "0.6 + 0 * fpc")),
  case("emptied_clusters", "apiclus1.csv", "api00 ~ ell", "gaussian",
       list(weights = "pw", clusters = "dnum", subset = "poor"), slopes[1:2],
       added = list(poor = "meals > 50"), mean_of = "api00"),
  case("lonely_stratum", "apiclus1.csv", "api00 ~ ell + meals", "gaussian",
       list(weights = "pw", strata = "alone", clusters = "dnum"), slopes,
       added = list(alone = "dnum == 716")),
  case("domains", "apiclus2.csv", "api00 ~ stype + meals", "gaussian",
       list(weights = "pw", clusters = "dnum"), c("Intercept", "stype[T.H]", "stype[T.M]", "meals"),
       mean_of = "api00", within = "stype"),
  case("counts", "apiclus1.csv", "enroll ~ ell + meals", "poisson",
       list(weights = "pw", clusters = "dnum"), slopes, glm_of(quasipoisson()), mean_of = "enroll"),
  case("ordinal", "apistrat.csv", "grade ~ ell + mobility", "ordinal",
       list(weights = "pw", strata = "stype", fpc = "fpc"), c("ell", "mobility"),
       function(formula, design) svyolr(update(formula, factor(.) ~ .), design),
       added = list(grade = "1 * (meals > 25) + 1 * (meals > 50) + 1 * (meals > 75)")),
  case("case_cohort", "nwtco.csv", "Surv(edrel, rel) ~ histol + stage + age", "cox",
       list(strata = "rel", fpc = "fpc"), c("histol", "stage", "age"), svycoxph)
)

firms <- lm(y ~ x, read("firms.csv"))
cases <- c(cases, list(list(
  name = "firms_clustered", data = "firms.csv", formula = "y ~ x", family = "gaussian",
  survey = list(clusters = "firm"), added = list(), df = 499,
  parameters = estimates(coef(firms), sqrt(diag(vcovCL(firms, read("firms.csv")$firm))),
                         c("Intercept", "x"))
)))

set.seed(1)
quantiles <- lapply(c(0.25, 0.5, 0.75), function(q) {
  found <- summary(rq(foodexp ~ income, q, read("engel.csv")), se = "boot", R = 2000)$coefficients
  list(q = q, parameters = estimates(found[, 1], found[, 2], c("Intercept", "income")))
})
write_json(list(designs = cases, engel = quantiles), "tests/reference/surveys.json",
           auto_unbox = TRUE, digits = I(7))
