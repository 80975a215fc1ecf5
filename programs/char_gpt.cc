// Trains a small GPT on the characters of a UTF-8 text file, and then writes text in its manner.
//
//     char_gpt --save gpt.pb
//     sluice run gpt.pb --feed text=book.txt --feed prompt="The "
//
// The last tenth of the file is held out to measure the loss.
#include <sluice/file_ops.h>
#include <sluice/nn/attention.h>
#include <sluice/ops.h>
#include <sluice/optim.h>

#include "example.h"

namespace sluice {
namespace {

constexpr int kLayers = 3, kHeads = 4, kWidth = 96, kContext = 64;

struct Gpt : nn::Module {
  Gpt(Builder& b, const Var& alphabet)
      : letter(add("letter", small_embedding(b, size(alphabet)))),
        place(add("place", small_embedding(b, kContext))),
        norm(add("norm", nn::LayerNorm(b, {kWidth}))),
        head(add("head", nn::Linear(letter.weight))) {
    const nn::TransformerLayerOptions options{.feedforward = 4 * kWidth,
                                              .dropout = 0,
                                              .activation = "gelu",
                                              .batch_first = true,
                                              .norm_first = true};
    for (int i = 0; i < kLayers; ++i) {
      layers.push_back(add("layers." + std::to_string(i),
                           nn::TransformerEncoderLayer(b, kWidth, kHeads, options)));
    }
  }

  static nn::Embedding small_embedding(Builder& b, const Operand& rows) {
    return nn::Embedding(random_normal(b, {rows, kWidth}, {.deviation = 0.05}));
  }

  // Scores for the letter after each of `letters` [rows, count], which follow what is cached.
  Var scores(const Var& letters, const std::vector<nn::KeyValueCache>& caches = {}) const {
    Var places = range(letters.builder(), 0, size(letters, 1));
    if (!caches.empty()) places += caches[0].length();
    Var x = letter(letters);
    x += place(places);
    for (size_t i = 0; i < layers.size(); ++i) {
      x = layers[i](
          x, {.causal = true, .cache = caches.empty() ? std::nullopt : std::optional(caches[i])});
    }
    return head(norm(x));
  }

  nn::Embedding letter, place;
  std::vector<nn::TransformerEncoderLayer> layers;
  nn::LayerNorm norm;
  nn::Linear head;
};

Var characters_of(const Var& text) {
  return apply_all("string_split", {text, text.builder().constant("")})[0];
}

Var distinct(const Var& characters) {
  const Var sorted = sort(characters), none = unsqueeze(sorted.builder().constant(""), 0);
  const Var before = concat({none, slice(sorted, 0, 0, -1)});
  return gather(sorted, squeeze(non_zero(sorted != before), 0));
}

Var loss_on_random_passages(const Gpt& model, const Var& letters, const Var& rows) {
  Builder& b = letters.builder();
  const Var draws = random_uniform(b, {rows, 1}, {.high = 1e15, .dtype = DType::kInt64});
  const Var places =
      draws % (size(letters) - kContext) + reshape(range(b, 0, kContext), {kContext});
  const Var scores = model.scores(gather(letters, places));
  const Var next = reshape(gather(letters, places + 1), {-1});
  return cross_entropy(flatten(scores, 2), next);
}

// Each new letter takes one position through the model. When the caches are full, they start again
// from the last half of the context.
Var continued(const Gpt& model, const Var& prompt, const Var& count, const Var& temperature) {
  Builder& b = prompt.builder();
  std::vector<nn::KeyValueCache> caches;
  caches.reserve(model.layers.size());
  for (const auto& layer : model.layers) caches.push_back(layer.self_attn.make_cache(1));
  Var letters = b.var(prompt), unseen = b.var(size(prompt));
  b.repeat(count, [&] {
    b.if_else(caches[0].length() + unseen > kContext, [&] {
      for (const nn::KeyValueCache& cache : caches) cache.clear();
      unseen = kContext / 2;
    });
    const Var latest = slice(letters, 0, -unseen, size(letters));
    const Var scores = gather(model.scores(unsqueeze(latest, 0), caches), -1, 1);
    letters = concat({letters, random_categorical(scores / temperature)});
    unseen = 1;
  });
  return letters;
}

void train_and_write(Builder& b) {
  const Var path = b.param("text", DType::kString), steps = b.param("steps", 2000);
  const Var batch = b.param("batch", 16), rate = b.param("rate", 3e-3);
  const Var prompt = b.param("prompt", " "), length = b.param("length", 400);
  const Var temperature = b.param("temperature", 0.7);

  const Var characters = characters_of(apply("string_from_bytes", {apply("read_file", {path})}));
  const Var count = size(characters), cut = count - count / 10;
  b.if_else(count / 10 <= kContext, [&] { b.fail("the text needs 650 characters or more"); });
  const Var alphabet = distinct(characters), letters = encode_labels(characters, alphabet);
  const Var start = encode_labels(characters_of(prompt), alphabet);
  b.if_else(size(start) == 0, [&] { b.fail("the prompt is empty"); });

  const Gpt model(b, alphabet);
  const nn::Weights vectors = model.parameters().filter(
      [](const std::string&, const Var& weight) { return weight.type().shape().rank() == 1; });
  const optim::AdamW adam(
      model, {.rate = rate,
              .weight_decay = 0.1,
              .clip_norm = 1,
              .groups = {{.parameters = vectors, .weight_decay = 0}},
              .schedule = optim::warm_up(steps / 20 + 1, optim::cosine_decay(steps, 0.1))});
  const Var training = slice(letters, 0, 0, cut);
  b.repeat(steps, [&](Var step) {
    const Var loss = adam.minimize(loss_on_random_passages(model, training, batch));
    b.apply_all("progress", {step + 1, steps, loss}, {{"label", "step {} of {}, loss {}"}});
  });

  b.result("loss", loss_on_random_passages(model, slice(letters, 0, cut, count), 4 * batch));
  const Var written = decode_labels(continued(model, start, length, temperature), alphabet);
  b.print("", {apply("string_join", {written, b.constant("")})});
  b.results("weights", model.state());
}

}  // namespace
}  // namespace sluice

int main(int argc, char** argv) {
  sluice::Builder b;
  sluice::train_and_write(b);
  return run_or_save(b.build(), argc, argv);
}
