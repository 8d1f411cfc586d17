# Times one peer inside R. Arguments: the data directory, packages, the call, its answer, set-up.
# Each line of input is a number of calls. The reply is the seconds per call, and then the answer.
arguments <- commandArgs(TRUE)
for (package in strsplit(arguments[2], ",")[[1]]) {
  suppressMessages(library(package, character.only = TRUE))
}
for (file in list.files(arguments[1], full.names = TRUE)) {
  parts <- strsplit(basename(file), "-")[[1]]
  shape <- as.integer(parts[-1])
  values <- readBin(file, "double", prod(shape))
  assign(parts[1], if (length(shape) > 1) array(values, shape) else values)
}
if (arguments[2] == "robustbase") control <- lmrob.control()
invisible(eval(parse(text = arguments[5])))
call <- eval(parse(text = paste("function()", arguments[3])))

set.seed(1)
options(warn = -1)
local({
  requests <- file("stdin", "r")
  answer <- NULL
  while (length(line <- readLines(requests, 1))) {
    call_count <- as.integer(line)
    start <- Sys.time()
    for (i in seq_len(call_count)) value <<- call()
    seconds <- as.numeric(Sys.time() - start, units = "secs") / call_count
    first_answer <- if (is.null(answer)) answer <- eval(parse(text = arguments[4]), globalenv())
    cat("\nTIMING", sprintf("%.17g", c(seconds, first_answer)), "\n")
    flush(stdout())
  }
})
