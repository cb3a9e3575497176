# Writes survival.json. Run from the project's root: Rscript tests/reference/make_survival.R
library(survival)
read <- function(file) {
  read.csv(Filter(file.exists, file.path(c("tests/data", "src/credibly/datasets"), file))[1])
}
case <- function(name, file, formula, family, tool, estimate, se, names, small = FALSE) {
  parameters <- setNames(Map(function(a, b) list(estimate = a, se = b), unname(estimate), unname(se)), names)
  list(name = name, data = file, formula = formula, family = family, tool = tool, small = small,
       parameters = parameters)
}
cox <- function(name, file, formula, names, small = FALSE) {
  fit <- coxph(as.formula(formula), read(file))
  case(name, file, formula, "cox", "coxph", coef(fit), sqrt(diag(vcov(fit))), names, small)
}
mgus <- read("mgus2.csv")
each <- lapply(c("death", "progression"), function(k) coxph(Surv(months, cause == k) ~ age + sex, mgus))
aft <- survreg(Surv(time, status) ~ karno + trt, read("veteran.csv"), dist = "loglogistic")
counts <- glmmTMB::glmmTMB(parity ~ age + education, read("infert.csv"), family = glmmTMB::compois())
counts <- summary(counts)$coefficients$cond
cases <- list(
  cox("heart", "heart.csv", "Surv(start, stop, event) ~ age + year + surgery + transplant",
      c("age", "year", "surgery", "transplant"), TRUE),
  cox("lung_strata", "lung.csv", "Surv(time, died) ~ age + ph_ecog + strata(sex)", c("age", "ph_ecog")),
  cox("channing", "channing.csv", "Surv(entry, exit, cens) ~ sex", "sex[T.Male]"),
  cox("cgd", "cgd.csv", "Surv(tstart, tstop, status) ~ treat + age + cluster(id)",
      c("treat[T.rIFN-g]", "age")),
  case("mgus2", "mgus2.csv", 'Surv(months, cause, censored = "none") ~ age + sex', "cox", "coxph",
       sapply(each, coef), sapply(each, function(fit) sqrt(diag(vcov(fit)))),
       c("death_age", "death_sex[T.M]", "progression_age", "progression_sex[T.M]")),
  case("veteran", "veteran.csv", "Surv(time, status) ~ karno + trt", "loglogistic", "survreg",
       coef(aft), sqrt(diag(vcov(aft)))[1:3], c("Intercept", "karno", "trt")),
  case("infert", "infert.csv", "parity ~ age + education", "com_poisson", "glmmTMB", counts[, 1],
       counts[, 2], c("Intercept", "age", "education[T.12+ yrs]", "education[T.6-11yrs]"))
)
times <- c(60, 120, 240)
states <- factor(mgus$cause, c("none", "death", "progression"))
incidence <- summary(survfit(Surv(months, states) ~ 1, mgus), times = times)
late <- summary(survfit(Surv(entry, exit, cens) ~ 1, read("channing.csv")), times = c(900, 1000, 1100))
curves <- list(
  aalen_johansen = list(times = times, estimate = t(incidence$pstate[, -1]), se = t(incidence$std.err[, -1])),
  kaplan_meier = list(times = late$time, estimate = late$surv, se = late$std.err)
)
jsonlite::write_json(c(list(cases = cases), curves), "tests/reference/survival.json", auto_unbox = TRUE,
                     digits = 8, pretty = TRUE)
