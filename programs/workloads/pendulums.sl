// Eight blocks each swing a pendulum for n steps, and report every hundredth whether it is on the right.

func main(n INT64) (result INT64) {
  sides = make(channel<INT64>, 16)
  go all {
    scope {
      for i = range 8 { go swing(sides, i, n) }
    }
    close(sides)
  }
  result = 0
  for side = range <-sides { result += side }
}

func swing(sides channel<INT64>, number, n INT64) {
  angle, speed = FLOAT64(number) * 0.125 + 0.25, FLOAT64(0)
  for range n / 100 {
    for range 100 {
      speed = max(min(speed - sin(angle) * 0.015625, 8), -8)
      angle += speed * 0.015625
    }
    sides <- INT64(angle > 0)
  }
}
