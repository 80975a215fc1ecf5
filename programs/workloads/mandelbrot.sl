// Four blocks each count the steps in which n points of a line leave the Mandelbrot set, in FLOAT32.

func main(n INT64) (result INT64) {
  sums = make(channel<INT64>)
  for i = range 4 { go work(sums, i, n) }
  result = 0
  for range 4 { result += <-sums }
}

func work(sums channel<INT64>, number, n INT64) {
  total = 0
  cy = FLOAT32(number) * 0.25
  for i = range n {
    cx = FLOAT32(i) / FLOAT32(n) * 3 - 2
    x, y = cx, cy
    for range 100 {
      xx, yy, xy = x * x, y * y, x * y
      if xx + yy > 4 { break }
      x, y = xx - yy + cx, xy + xy + cy
      total++
    }
  }
  sums <- total
}
