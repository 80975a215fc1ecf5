// Sixteen pairs of blocks each pass a number back and forth n times. No pair meets another.

func main(n INT64) (result INT64) {
  totals = make(channel<INT64>)
  for range 16 { go serve(n, totals) }
  result = 0
  for range 16 { result += <-totals }
}

func serve(n INT64, totals channel<INT64>) {
  ping, pong = make(channel<INT64>), make(channel<INT64>)
  go relay {
    for v = range <-ping { pong <- v + 1 }
    close(pong)
  }
  v = 0
  for range n {
    ping <- v
    v = <-pong
  }
  close(ping)
  totals <- v
}
