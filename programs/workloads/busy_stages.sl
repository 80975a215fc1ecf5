// n numbers cross four stages, each of which takes 100 steps of integer arithmetic on every one.

func main(n INT64) (result INT64) {
  last = make(channel<INT64>, 64)
  go source {
    for i = range n { last <- i }
    close(last)
  }
  for range 4 {
    next = make(channel<INT64>, 64)
    go mix(last, next)
    last = next
  }
  result = 0
  for v = range <-last { result += v }
}

func mix(source, out channel<INT64>) {
  for v = range <-source {
    for i = range 100 { v = (v * 48271 + i) % 2147483647 }
    out <- v
  }
  close(out)
}
