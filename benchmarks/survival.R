# Runs one of R's survival forests for survival.py, which writes the inputs to a folder and reads the results from it.
given <- commandArgs(trailingOnly = TRUE)
setwd(given[1])
peer <- given[2]
n_trees <- as.integer(given[3])
rows <- read.csv("rows.csv", stringsAsFactors = TRUE)
grid <- scan("grid.csv", quiet = TRUE)
train <- rows[rows$is_test == 0, names(rows) != "is_test"]
x <- train[!names(train) %in% c("time", "event")]
x_test <- rows[rows$is_test == 1, names(x)]
mtry <- floor(sqrt(ncol(x)))
options(rf.cores = 1, mc.cores = 1)
invisible(loadNamespace(peer))
timed <- function(call) {
  start <- proc.time()
  force(call)
  list(result = call, seconds = sum((proc.time() - start)[1:2]))
}
on_grid <- function(chances, times) cbind(0, chances)[, findInterval(grid, times) + 1]

if (peer == "ranger") {
  fit <- timed(ranger::ranger(
    dependent.variable.name = "time", status.variable.name = "event", data = train, num.trees = n_trees, mtry = mtry,
    min.node.size = 6, min.bucket = 3, oob.error = FALSE, num.threads = 1, seed = 1, verbose = FALSE
  ))
  curves <- timed(predict(fit$result, x_test, num.threads = 1, verbose = FALSE))
  found <- with(curves$result, cbind(rowSums(chf), on_grid(1 - survival, unique.death.times)))
} else if (peer == "grf") {
  # With its default alpha, a node is not split unless a tenth of its rows have events, and some sets get no split.
  fit <- timed(grf::survival_forest(
    x, train$time, train$event, num.trees = n_trees, mtry = mtry, min.node.size = 3, sample.fraction = 0.632,
    honesty = FALSE, alpha = 0, fast.logrank = TRUE, compute.oob.predictions = FALSE, num.threads = 1, seed = 1
  ))
  curves <- timed(predict(fit$result, x_test, num.threads = 1))
  found <- with(curves$result, cbind(rowSums(1 - predictions), on_grid(1 - predictions, failure.times)))
} else {
  fit <- timed(randomForestSRC::rfsrc(Surv(time, event) ~ ., train, ntree = n_trees, perf.type = "none", seed = -1))
  curves <- timed(predict(fit$result, x_test))
  found <- with(curves$result, if (max(train$event) == 1) {
    cbind(predicted, on_grid(1 - survival, time.interest))
  } else {
    cbind(predicted, do.call(cbind, lapply(seq_len(dim(cif)[3]), function(j) on_grid(cif[, , j], time.interest))))
  })
}
writeBin(c(fit$seconds, curves$seconds, t(found)), "results")
