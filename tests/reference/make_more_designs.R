# Writes more_designs.json: R's model matrices for splines, awkward orders of terms and random
# formulas. Run from this folder: Rscript make_more_designs.R
library(splines)
set.seed(1)
n <- 14
data <- data.frame(
  y = round(rnorm(n), 2), x = round(rexp(n) * 4, 2) + 0.1, z = round(rnorm(n), 2),
  a = rep(c("mid", "low", "high"), length.out = n), b = rep(c("v", "u"), each = n / 2),
  flag = rep(c(TRUE, FALSE, FALSE, TRUE), length.out = n)
)
new <- data.frame(x = c(0.01, 3, 40), z = c(-4, 0, 1), a = c("low", "mid", "low"), b = "v", flag = TRUE)
chosen <- c(
  "ns(x, 3)", "ns(x, df = 4) * b", "ns(x)", "ns(x, knots = c(2, 5))",
  "ns(x, df = 3, Boundary.knots = c(1, 8))", "bs(x)", "bs(x, df = 6)", "bs(x, 4, degree = 2)",
  "bs(x, knots = 3, degree = 1)", "poly(x, 4)", "poly(log(x), 2):poly(z, 2)",
  "scale(x, scale = FALSE)", "scale(x, center = F)", "I(-x^2) + I(2^-z) + I(x %% 2)",
  "I(x > 2 & !flag | z <= 0)", "I(a == 'low') + I(a %in% c('low', 'mid'))", "b %in% a",
  "log(x, 2) + log10(x) + sqrt(x) + abs(z) + log1p(x) + exp(z) + sin(2 * pi * x)",
  "pmin(x, 3) + pmax(z, 0) + ifelse(flag, x, z) + floor(x) + round(z)",
  "0 + a:x + b:x", "0 + x:a + a:b", "splines::ns(x, 2L)", "relevel(factor(a), ref = 2)",
  "relevel(factor(a), ref = 'mid')", "factor(a, levels = c('low', 'mid', 'high'))"
)
random <- function(names) {
  if (length(names) == 1) return(names)
  cut <- sample(length(names) - 1, 1)
  sides <- list(names[1:cut], names[-(1:cut)])
  operator <- sample(c("+", "+", "*", ":", "/"), 1)
  text <- paste0("(", random(sides[[1]]), " ", operator, " ", random(sides[[2]]), ")")
  if (operator == "+" && runif(1) < 0.3) paste0(text, "^2") else text
}
pick <- function(most) random(sample(c("x", "z", "a", "b", "flag"), sample(2:most, 1)))
drawn <- replicate(80, paste(pick(3), "+", pick(2), sample(c("", "- 1"), 1)))
cases <- lapply(paste("y ~", c(chosen, drawn)), function(text) {
  frame <- model.frame(as.formula(text), data)
  terms <- delete.response(terms(frame))
  again <- suppressWarnings(model.frame(terms, new, xlev = .getXlevels(terms, frame)))
  list(formula = text, matrix = unname(model.matrix(terms, frame)),
       new_matrix = unname(model.matrix(terms, again)))
})
jsonlite::write_json(
  list(engine = R.version.string, data = as.list(data), new_data = as.list(new), cases = cases),
  "more_designs.json", digits = 13, auto_unbox = TRUE
)
