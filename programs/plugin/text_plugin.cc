// Kernels for words.pbtxt:
//
//     build/sluice run programs/plugin/words.pbtxt --plugin build/programs/libtext_plugin.so
#include <iterator>
#include <sstream>
#include <string>
#include <unordered_map>
#include <vector>

#include "sluice/kernels.h"

namespace {

sluice::Tensor split_words(const std::string& text) {
  std::istringstream stream(text);
  const std::vector<std::string> words(std::istream_iterator<std::string>(stream), {});
  return {{std::ssize(words)}, words};
}

struct Vocabulary {
  std::unordered_map<std::string, int64_t> ids;
};

// Numbers words in the order in which they are first seen.
sluice::Tensor word_ids(Vocabulary& vocabulary, const sluice::Tensor& words) {
  std::vector<int64_t> ids;
  for (const std::string& word : words.values<std::string>()) {
    ids.push_back(vocabulary.ids.try_emplace(word, std::ssize(vocabulary.ids)).first->second);
  }
  return {words.shape(), ids};
}

}  // namespace

SLUICE_PLUGIN(kernels) {
  using sluice::DType;
  kernels.add("split_words", split_words, {.results = {sluice::Type(DType::kString, {-1})}});
  kernels.add_resource<Vocabulary>("vocabulary");
  kernels.add("new_vocabulary", [] { return Vocabulary(); });
  kernels.add("word_ids", word_ids, {.results = {sluice::Like{1, DType::kInt64}}});
}
