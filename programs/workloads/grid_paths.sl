// Four blocks each fill a 200 x 200 table n times with the least cost of a path to each cell.

func main(n INT64) (result INT64) {
  sums = make(channel<INT64>)
  for i = range 4 { go work(sums, i, n) }
  result = 0
  for range 4 { result += <-sums }
}

func work(sums channel<INT64>, number, n INT64) {
  costs = fill(0, 201, 201)
  v = number + 1
  for range n {
    for up = range 200 {
      for back = range 200 {
        i, j = up + 1, back + 1
        v = v * 48271 % 2147483647
        costs[i, j] = min(costs[up, j], costs[i, back]) + v % 10
      }
    }
  }
  sums <- reduce_sum(costs[-1])
}
