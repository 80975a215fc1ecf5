// Counts the words of standard input on several blocks, and prints "COUNT WORD", the commonest first.
//
//     sluice run programs/word_count.sl < book.txt | head

func main() {
  chunks, tallies = make(channel<STRING>), make(channel<map<STRING, INT64>>)
  go {
    scope {
      for range 4 {
        go {
          // A map for each chunk, so that only main holds every word.
          for text = range <-chunks {
            seen = make(map<STRING, INT64>)
            map_add(seen, string_fields(text), 1)
            tallies <- seen
          }
        }
      }
      input = open_reader("-")
      for {
        text = read_chunk(input, at_space: 1)
        if text == "" { break }
        chunks <- text
      }
      close(chunks)
    }
    close(tallies)
  }
  all = make(map<STRING, INT64>)
  for part = range <-tallies { map_add(all, map_keys(part), map_values(part)) }
  words = sort(map_keys(all))
  words = words[arg_sort(all[words], descending: true)]
  write_lines(open_writer("-"), format("{} {}", all[words], words))
}
