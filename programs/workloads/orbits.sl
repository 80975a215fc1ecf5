// Four blocks each move a body around a mass for n steps, with vectors of three numbers.

func main(n INT64) (result INT64) {
  sums = make(channel<INT64>)
  for i = range 4 { go work(sums, i, n) }
  result = 0
  for range 4 { result += <-sums }
}

func work(sums channel<INT64>, number, n INT64) {
  position = fill(FLOAT64(number) + 1, 3)
  speed = FLOAT64([0.25, 0, 0])
  for range n {
    square = reduce_sum(position * position)
    speed -= position * (0.001 / (square * sqrt(square)))
    position += speed * 0.001
  }
  sums <- INT64(position[0] * 1000)
}
