func main() (lines INT64, hash INT64, failures INT64, narrow FLOAT32) {
  `an item #1` = make(channel<INT64>)
  `make(list<channel<INT64>>)` = sequence_construct(`an item #1`)
  `make(list<channel<INT64>>)` = sequence_erase(`make(list<channel<INT64>>)`)
  `make(channel<INT64>)` = make(channel<INT64>)
  `append(make(list<channel<INT64>>), make(channel<INT64>))` = sequence_insert(`make(list<channel<INT64>>)`, `make(channel<INT64>)`)
  `make(channel<INT64>) #2` = make(channel<INT64>)
  inputs = sequence_insert(`append(make(list<channel<INT64>>), make(channel<INT64>))`, `make(channel<INT64>) #2`)
  sums = make(channel<INT64>, 1)
  go main.go1(inputs, sums)
  ticks = ticker(2 ms)
  held = make(channel<FLOAT16[2], BFLOAT16, INT8>, 1)
  `FLOAT16([0.5, 1000])` = FLOAT16[2]{0.5, 1000.0}
  `BFLOAT16(3)` = BFLOAT16(3.0)
  `INT8(-5)` = INT8(-5)
  held <- (`FLOAT16([0.5, 1000])`, `BFLOAT16(3)`, `INT8(-5)`)
  counts = map_create(key: STRING, value: INT64)
  `\"inputs/table.csv\"` = "inputs/table.csv"
  reader = open_reader(`\"inputs/table.csv\"`)
  `\"text_service/output.txt\"` = "text_service/output.txt"
  writer = open_writer(`\"text_service/output.txt\"`, append: 0)
  `_ #3` = read_lines(reader, 1)
  failures = 0
  for i = range 60 {
    `read_lines(reader, 1)` = read_lines(reader, 1)
    line = gather(`read_lines(reader, 1)`, 0)
    `i % 2` = i % 2
    `inputs[i % 2]` = sequence_at(inputs, `i % 2`)
    `len(line)` = string_length(line)
    `inputs[i % 2]` <- `len(line)`
    ok = scope {
      `i % 7` = i % 7
      `i % 7 == 3` = `i % 7` == 3
      if `i % 7 == 3` {
        fail("skipping line", i)
      }
      `'\"(.*)\"'` = "\"(.*)\""
      `regex_groups(line, '\"(.*)\"')` = regex_groups(line, `'\"(.*)\"'`)
      label = gather(`regex_groups(line, '\"(.*)\"')`, 1)
      `counts[label]` = map_get(counts, label)
      `counts[label]` = `counts[label]` + 1
      map_set(counts, label, `counts[label]`)
      `\"{} {}\"` = "{} {}"
      `counts[label]` = map_get(counts, label)
      `format(\"{} {}\", label, counts[label])` = format(`\"{} {}\"`, label, `counts[label]`)
      write_lines(writer, `format(\"{} {}\", label, counts[label])`)
      `i == 30` = i == 30
      if `i == 30` {
        print("halfway")
        sleep(0 ms)
      }
    }
    `!ok` = !ok
    if `!ok` {
      failures = failures + 1
    }
  }
  sync_writer(writer)
  <-ticks
  `\"text_service/output.txt\"` = "text_service/output.txt"
  `open_reader(\"text_service/output.txt\")` = open_reader(`\"text_service/output.txt\"`)
  written = read_lines(`open_reader(\"text_service/output.txt\")`)
  lines = size(written, axis: 0)
  `hash_bucket(written, 1000)` = hash_bucket(written, 1000)
  `reduce_sum(hash_bucket(written, 1000), keepdims: 0)` = reduce_sum(`hash_bucket(written, 1000)`, keepdims: 0)
  `<-sums` = <-sums
  hash = `reduce_sum(hash_bucket(written, 1000), keepdims: 0)` + `<-sums`
  halves, coarse, small = <-held
  `halves[0]` = gather(halves, 0)
  `FLOAT32(halves[0])` = cast(`halves[0]`, to: FLOAT32)
  `halves[1]` = gather(halves, 1)
  `FLOAT32(halves[1])` = cast(`halves[1]`, to: FLOAT32)
  `FLOAT32(halves[0]) + FLOAT32(halves[1])` = `FLOAT32(halves[0])` + `FLOAT32(halves[1])`
  `FLOAT32(coarse)` = cast(coarse, to: FLOAT32)
  `FLOAT32(halves[0]) + FLOAT32(halves[1]) + FLOAT32(coarse)` = `FLOAT32(halves[0]) + FLOAT32(halves[1])` + `FLOAT32(coarse)`
  `FLOAT32(small)` = cast(small, to: FLOAT32)
  narrow = `FLOAT32(halves[0]) + FLOAT32(halves[1]) + FLOAT32(coarse)` + `FLOAT32(small)`
}

func main.go1(inputs list<channel<INT64>>, sums channel<INT64>) {
  sum = 0
  for range 60 {
    select {
    case length = <-inputs[any which]:
      `(which + 1)` = which + 1
      `length * (which + 1)` = length * `(which + 1)`
      sum = sum + `length * (which + 1)`
    }
  }
  sums <- sum
}
