// Four blocks each count the Collatz steps of n numbers, with a call for each number.

func main(n INT64) (result INT64) {
  sums = make(channel<INT64>)
  for i = range 4 { go work(sums, i, n) }
  result = 0
  for range 4 { result += <-sums }
}

func work(sums channel<INT64>, number, n INT64) {
  total = 0
  for i = range n { total += steps(i * 4 + number + 1) }
  sums <- total
}

func steps(v INT64) (count INT64) {
  for count = 0; v != 1; count++ {
    if v % 2 == 0 {
      v /= 2
    } else {
      v = v * 3 + 1
    }
  }
}
