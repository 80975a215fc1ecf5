// A pool of blocks squares the numbers below n, and main adds the squares up as they come.
//
//     sluice run programs/worker_pool.sl --feed n=1000 --feed workers=8

func main(n INT64 = 100, workers INT64 = 4) (sum INT64) {
  squares = make(channel<INT64>, 8)
  go pool {
    jobs = make(channel<INT64>)
    scope {
      for range workers {
        go worker {
          for job = range <-jobs { squares <- job * job }
        }
      }
      for i = range n { jobs <- i }
      close(jobs)  // This ends every worker's loop.
    }
    // The scope has waited for the workers, so nobody can still be sending.
    close(squares)
  }
  sum = 0
  for square = range <-squares { sum += square }
}
