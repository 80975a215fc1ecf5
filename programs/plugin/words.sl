// Turns a text into word numbers, with the kernels of text_plugin.cc.

func main(text STRING = "to be or not to be") (ids INT64[-1]) {
  vocabulary = new_vocabulary()
  ids = word_ids(vocabulary, split_words(text))
}
