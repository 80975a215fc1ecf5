// Four blocks each count n pseudo-random numbers into 256 bins, one element at a time.

func main(n INT64) (result INT64) {
  sums = make(channel<INT64>)
  for i = range 4 { go work(sums, i, n) }
  result = 0
  for range 4 { result += <-sums }
}

func work(sums channel<INT64>, number, n INT64) {
  v = number + 1
  bins = fill(0, 256)
  for range n {
    v = v * 48271 % 2147483647
    bins[v % 256]++
  }
  sums <- reduce_max(bins)
}
