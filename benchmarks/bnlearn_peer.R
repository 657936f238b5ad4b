# Usage: Rscript bnlearn_peer.R METHOD TABLE.csv LIMIT_SECONDS
# Prints the CPU seconds that learning took, then an arc on each line.
suppressMessages(library(bnlearn))
arguments <- commandArgs(trailingOnly = TRUE)
table <- read.csv(arguments[2], colClasses = "factor")
table <- table[vapply(table, nlevels, 0L) > 1] # bnlearn refuses constant columns

search <- function(iss) list(score = "bde", iss = iss, tabu = 100, max.tabu = 15)
hybrid <- function(restrict, test) {
  rsmax2(table, restrict = restrict, restrict.args = list(test = test, alpha = 0.05),
         maximize = "tabu", maximize.args = search(10))
}
learn <- function() {
  switch(arguments[1],
    "h2pc" = hybrid("hpc", "mi"),
    "h2pc-adf" = hybrid("hpc", "mi-adf"),
    "mmhc" = hybrid("mmpc", "mi"),
    "tabu" = do.call(tabu, c(list(table), search(10))),
    "tabu-1" = do.call(tabu, c(list(table), search(1)))
  )
}

setTimeLimit(elapsed = as.numeric(arguments[3]))
seconds <- system.time(graph <- learn())[["user.self"]]
if (seconds < 2) seconds <- min(seconds, replicate(2, system.time(learn())[["user.self"]]))
cat(seconds, "\n")
write.table(arcs(graph), quote = FALSE, row.names = FALSE, col.names = FALSE)
