# Usage: Rscript run_call.R JOB.json RESULT.json
# Times the job's R call on the data frame `d`. A quick call is timed several times.
arguments <- commandArgs(trailingOnly = TRUE)
job <- jsonlite::read_json(arguments[1])
for (name in job$packages) suppressMessages(library(name, character.only = TRUE))
for (name in names(job$tables)) assign(name, read.csv(job$tables[[name]], stringsAsFactors = TRUE))
eval(parse(text = job$setup))
call <- parse(text = job$call)
once <- function() system.time(suppressMessages(suppressWarnings(eval(call, globalenv()))))[["elapsed"]]

first <- once()
seconds <- if (first > 5) first else median(replicate(if (first > 1) 1 else 3, once()))
jsonlite::write_json(list(seconds = seconds), arguments[2], auto_unbox = TRUE, digits = NA)
