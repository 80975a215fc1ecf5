// Three stages, of which one does nearly all the work. docs/debugging.md walks through it.
//
//     sluice run programs/bottleneck.sl --stats
//     sluice run programs/bottleneck.sl --stats --feed copies=2

func main(n INT64 = 200, copies INT64 = 1) (total FLOAT32) {
  rows = make(channel<FLOAT32[64, 512]>, 4)
  scores = make(channel<FLOAT32>, 4)
  go read(n, rows)
  for range copies { go score(rows, scores) }
  total = 0
  for range n { total += <-scores }
}

func read(n INT64, rows channel<FLOAT32[64, 512]>) {
  x = FLOAT32[64, 512]{1}
  for range n { rows <- copy(x) }
  close(rows)
}

func score(rows channel<FLOAT32[64, 512]>, scores channel<FLOAT32>) {
  weights = FLOAT32[512, 256]{0.5}
  for x = range <-rows { scores <- reduce_max(x @ weights) }
}
