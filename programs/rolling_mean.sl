// For each line "SENSOR VALUE", prints the mean of that sensor's latest values, as soon as it comes.
//
//     tail -f readings.log | sluice run programs/rolling_mean.sl --feed window=10

func main(window INT64 = 5) {
  latest = make(map<STRING, FLOAT64[-1]>)
  input = open_reader("-")
  for {
    lines = read_lines(input)
    if len(lines) == 0 { break }
    for _, line = range lines {
      fields = string_fields(line)
      if len(fields) == 0 { continue }
      // A bad line is logged, and the stream goes on.
      _ = scope {
        if len(fields) != 2 { fail("expected SENSOR VALUE, not:", line) }
        sensor = fields[0]
        values = concat(latest[sensor], FLOAT64(fields[1:]))[-window:]
        latest[sensor] = values
        print(sensor, reduce_mean(values))
      }
    }
  }
}
