// Losses.
#include "onnx/node.h"

namespace sluice::onnx {
namespace {

Term negative_log_likelihood(const Node& n, const Term& scores) {
  const Term given = cast(n.in(1), DType::kInt64);
  const Term counts = n.has("ignore_index") ? given != n.integer("ignore_index")
                                            : fill(n.writer.constant(true), sizes(given));
  const Term labels = where(counts, given, 0);
  const Term weights =
      where(counts, n.has(2) ? gather(n.in(2), labels) : number_like(scores, 1), 0);
  const Term picked =
      squeeze(call("gather_elements", {scores, unsqueeze(labels, {1})}, {{"axis", 1}}), {1});
  Term losses = where(counts, -picked * weights, 0);
  const std::string how = n.choice("reduction", {"mean", "sum", "none"});
  if (how == "none") return losses;
  const Term sum = call("reduce_sum", {losses});
  return how == "sum" ? sum : sum / call("reduce_sum", {weights});
}

Terms translate_softmax_cross_entropy(const Node& n) {
  const Term scores = call("log_softmax", {n.in(0)}, {{"axis", 1}});
  return {negative_log_likelihood(n, scores), scores};
}

}  // namespace

Rules loss_rules() {
  return {
      {"NegativeLogLikelihoodLoss", "ignore_index reduction",
       [](const Node& n) { return negative_log_likelihood(n, n.in(0)); }},
      {"SoftmaxCrossEntropyLoss", "ignore_index reduction", translate_softmax_cross_entropy},
  };
}

}  // namespace sluice::onnx
