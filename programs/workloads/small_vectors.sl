// n vectors of 16 floats cross four stages, each of which scales, shifts and clips them.

func main(n INT64) (result INT64) {
  last = make(channel<FLOAT32[16]>, 16)
  go source {
    for i = range n { last <- fill(FLOAT32(i % 8), 16) }
    close(last)
  }
  for range 4 {
    next = make(channel<FLOAT32[16]>, 16)
    go stage(last, next)
    last = next
  }
  result = 0
  for x = range <-last { result += INT64(reduce_max(x)) }
}

func stage(source, out channel<FLOAT32[16]>) {
  for x = range <-source { out <- min(x * 2 + 1, 100) }
  close(out)
}
