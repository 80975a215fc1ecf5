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

void split_words(sluice::KernelContext& call) {
  std::istringstream stream(call.text(0));
  std::vector<std::string> words(std::istream_iterator<std::string>(stream), {});
  const int64_t shortest = call.attrs().integer("shortest");
  std::erase_if(words, [&](const std::string& word) { return std::ssize(word) < shortest; });
  call.set(0, sluice::Tensor({std::ssize(words)}, words));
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
  kernels.add({
      .name = "split_words",
      .doc = "The words of the text that have at least `shortest` letters.",
      .args = {{"text", sluice::Role::kText}},
      .attrs = {{"shortest", sluice::AttributeKind::kInt, 1}},
      .infer =
          [](const sluice::InferContext&) {
            return std::vector{sluice::Type(DType::kString, {-1})};
          },
      .compute = split_words,
      .effects = sluice::Effects::kNone,
  });
  kernels.add_resource<Vocabulary>("vocabulary");
  kernels.add("new_vocabulary", [] { return Vocabulary(); });
  kernels.add("word_ids", word_ids, {.results = {sluice::Like{1, DType::kInt64}}});
}
