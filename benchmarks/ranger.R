# Times ranger for libraries.py, which writes the inputs to a folder and reads the results from it.
given <- commandArgs(trailingOnly = TRUE)
setwd(given[1])
settings <- as.list(read.csv("settings.csv"))
read_doubles <- function(name) readBin(name, "double", file.size(name) / 8)
read_rows <- function(name) {
  matrix(read_doubles(name), ncol = settings$n_features, byrow = TRUE,
         dimnames = list(NULL, paste0("x", seq_len(settings$n_features))))
}
best_time <- function(call, budget) {  # as in timing.py
  times <- c()
  while (!length(times) || (sum(times) < budget && length(times) < 20)) {
    start <- Sys.time()
    result <- call()
    times <- c(times, as.numeric(Sys.time() - start, units = "secs"))
  }
  list(seconds = min(times), result = result)
}

suppressMessages(library(ranger))
x <- read_rows("X")
x_test <- read_rows("X_test")
y <- if (settings$regression) read_doubles("y") else factor(read_doubles("y"))
fit <- best_time(function() ranger(
  x = x, y = y, num.trees = settings$n_trees, mtry = settings$max_features, max.depth = settings$max_depth,
  min.node.size = 1, min.bucket = settings$leaf_size, probability = !settings$regression,
  splitrule = if (settings$extra_trees) "extratrees", replace = !settings$extra_trees, sample.fraction = 1,
  oob.error = FALSE, num.threads = settings$threads, seed = 1, verbose = FALSE
), settings$fit_budget)
predicted <- best_time(function() {
  predict(fit$result, x_test, num.threads = settings$threads, verbose = FALSE)$predictions
}, settings$predict_budget)
values <- if (settings$regression) predicted$result else t(predicted$result[, levels(y)])
writeBin(c(fit$seconds, predicted$seconds, values), "results")
