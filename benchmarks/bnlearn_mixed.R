# Usage: Rscript bnlearn_mixed.R TABLE.csv
# Prints the search's processor time, and then an arc on each line.
# Text columns are factors, and all others are numbers.
suppressMessages(library(bnlearn))
table <- read.csv(commandArgs(trailingOnly = TRUE)[1], stringsAsFactors = TRUE)
is_factor <- vapply(table, is.factor, TRUE)
table[!is_factor] <- lapply(table[!is_factor], as.numeric)
time <- system.time(graph <- tabu(table, score = if (any(is_factor)) "bic-cg" else "bic-g"))
cat(time[["user.self"]], "\n")
write.table(arcs(graph), quote = FALSE, row.names = FALSE, col.names = FALSE)
