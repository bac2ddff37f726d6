# Runs grf for causal_peers.py, which writes the inputs to a folder and reads the results from it.
setwd(commandArgs(trailingOnly = TRUE)[1])
suppressMessages(library(grf))
settings <- as.list(read.csv("settings.csv"))
read_doubles <- function(name) if (file.exists(name)) readBin(name, "double", file.size(name) / 8)
read_rows <- function(name) matrix(read_doubles(name), ncol = settings$n_features, byrow = TRUE)
write_doubles <- function(name, values) writeBin(as.double(values), paste0("out_", name))
timed <- function(name, call) {
  spent <- system.time(result <- call)
  write_doubles(name, c(spent["elapsed"], spent["user.self"] + spent["sys.self"]))
  result
}

x <- read_rows("X")
shared <- list(X = x, Y = read_doubles("y"), W = read_doubles("treatment"), clusters = read_doubles("groups"),
               sample.weights = read_doubles("sample_weight"), num.trees = settings$n_trees,
               num.threads = settings$threads, seed = settings$seed)
instrument <- read_doubles("instrument")
forest <- timed("fit_seconds", if (is.null(instrument)) do.call(causal_forest, shared)
                else do.call(instrumental_forest, c(shared, list(Z = instrument))))

if (file.exists("X_new")) {
  new <- read_rows("X_new")
  found <- timed("predict_seconds", predict(forest, new, estimate.variance = TRUE, num.threads = settings$threads))
  write_doubles("effects", found$predictions)
  write_doubles("errors", sqrt(found$variance.estimates))
}
for (on in strsplit(as.character(settings$averages), " ")[[1]]) {
  if (on != "none") write_doubles(on, suppressWarnings(average_treatment_effect(forest, target.sample = on)))
}
if (settings$summaries) {
  write_doubles("outcome_means", forest$Y.hat)
  write_doubles("propensities", forest$W.hat)
  write_doubles("oob_effects", forest$predictions)
  write_doubles("projection", best_linear_projection(forest, x[, 1:2])[, 1:2])
  write_doubles("calibration", test_calibration(forest)[, 1:2])
  for (target in c("AUTOC", "QINI")) {
    ranked <- rank_average_treatment_effect(forest, round(x[, 1], 1), target = target, R = 2000)
    write_doubles(target, c(ranked$estimate, ranked$std.err))
  }
  write_doubles("curve", ranked$TOC$estimate)
}
