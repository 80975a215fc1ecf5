// Counts the words of standard input on several blocks, and prints "COUNT WORD", the commonest first.
//
//     sluice run programs/word_count.sl < book.txt | head

func main(workers INT64 = 4) {
  chunks = make(channel<STRING>, workers)
  tallies = make(channel<map<STRING, INT64>>)
  for range workers {
    go count {
      seen = make(map<STRING, INT64>)
      for text = range <-chunks { map_add(seen, string_fields(text), 1) }
      tallies <- seen
    }
  }
  input = open_reader("-")
  for {
    chunk = read_chunk(input, at_space: true)
    if chunk == "" { break }
    chunks <- chunk
  }
  close(chunks)
  all = <-tallies
  for range workers - 1 {
    part = <-tallies
    map_add(all, map_keys(part), map_values(part))
  }
  words = sort(map_keys(all))
  words = words[arg_sort(all[words], descending: true)]
  write_lines(open_writer("-"), format("{} {}", all[words], words))
}
