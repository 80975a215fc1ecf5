// Passes on the lines of standard input at a steady rate, after a first burst: a token bucket.
//
//     seq 20 | sluice run programs/rate_limiter.sl --feed per_second=5 --feed burst=3

func main(per_second FLOAT64 = 10, burst INT64 = 1) {
  tokens = make(channel<>, burst)
  for range burst { tokens <- () }
  go refill {
    for range <-ticker(1000 / per_second ms) { tokens <- () }
  }
  input = open_reader("-")
  for {
    lines = read_lines(input)
    if len(lines) == 0 { break }
    for _, line = range lines {
      <-tokens
      print(line)
    }
  }
}
