// Waits for a slow block's answer, but only so long.
//
//     sluice run programs/timeout.sl --feed work_ms=10

func main(work_ms FLOAT64 = 60_000, patience_ms FLOAT64 = 100) (answered BOOL) {
  answers = make(channel<INT64>)
  // On leaving, this scope stops the blocks started inside, so no work is left running.
  scope cancel {
    go think {
      sleep(work_ms ms)
      answers <- 42
    }
    select {
    case answer = <-answers:
      print("the answer is", answer)
      answered = true
    case after(patience_ms ms):
      print("gave up waiting")
      answered = false
    }
  }
}
