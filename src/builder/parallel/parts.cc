#include "builder/parallel/parts.h"

#include <algorithm>

#include "builder/core/absence.h"
#include "sluice/ops.h"
#include "tensor/dtype.h"

namespace sluice::parallel {

std::vector<Var> Message::next(size_t count) {
  std::vector<Var> values;
  while (values.size() < count) values.push_back(next());
  return values;
}

Builder& builder_of(const nn::Module& model, Origin origin) {
  const nn::Weights parameters = model.parameters();
  if (parameters.empty()) refuse_at(origin, "the model has no parameters to train");
  return parameters[0].second.builder();
}

bool same_variable(const Var& a, const Var& b, Origin origin) {
  Draft& draft = Draft::of(a.builder());
  return draft.use(a, origin) == draft.use(b, origin);
}

std::vector<Var> buffers_of(const nn::Module& model, Origin origin) {
  const std::vector<Var> parameters = model.parameters();
  std::vector<Var> buffers;
  for (const Var& var : model.state().vars()) {
    const auto is_it = [&](const Var& parameter) { return same_variable(var, parameter, origin); };
    if (std::ranges::none_of(parameters, is_it)) buffers.push_back(var);
  }
  return buffers;
}

std::vector<Type> with_any_rows(const std::vector<Type>& batch, Origin origin) {
  if (batch.empty()) refuse_at(origin, "a batch needs at least one tensor");
  return stacked_types(row_types(batch, origin), origin);
}

Type checked_loss(const std::vector<Type>& returned, Origin origin) {
  if (returned.size() != 1 || !returned[0].is_scalar() || !is_float(returned[0].dtype())) {
    refuse_at(origin, "the loss function must return one float scalar");
  }
  return computed_as(returned[0].dtype());
}

void send_copies(const Var& channel, const std::vector<Var>& values, Origin origin) {
  channel.builder().send(channel, as_operands(values), {.is_copy = true}, origin);
}

void assign_all(const std::vector<Var>& targets, const std::vector<Var>& values, Origin origin) {
  for (size_t i = 0; i < targets.size(); ++i) targets[i].assign({values[i], origin});
}

std::vector<bool> which_reached(const std::vector<Var>& gradients, Origin origin) {
  std::vector<bool> reached;
  reached.reserve(gradients.size());
  for (const Var& gradient : gradients) {
    reached.push_back(!building::absence_of(gradient, origin).is_certain());
  }
  return reached;
}

void mark_unreached(const std::vector<Var>& gradients, const std::vector<bool>& reached) {
  for (size_t i = 0; i < gradients.size(); ++i) {
    if (!reached[i]) building::mark_absent(gradients[i]);
  }
}

Var checked_rows(const Var& rows, Origin origin) {
  return checked_range(rows.builder(), rows, "the rows of a batch", 1, {}, origin);
}

Split::Split(std::vector<Var> batch, const Var& most_parts, Origin origin)
    : batch_(std::move(batch)), origin_(origin), most_parts_(most_parts) {
  Builder& b = most_parts.builder();
  const OriginScope at_caller(b, origin);
  with_any_rows(types_of(batch_), origin);
  rows_ = size(batch_[0], 0).named("rows");
  for (const Var& other : std::span(batch_).subspan(1)) {
    b.if_else(size(other, 0) != rows_, [&] { b.fail("a batch's tensors differ in their rows"); });
  }
  parts_ = minimum(rows_, most_parts).named("parts");
}

Var Split::start(const Var& index) const {
  return index * (rows_ / most_parts_) + minimum(index, rows_ % most_parts_);
}

std::vector<Var> Split::part(const Var& index) const {
  const OriginScope at_caller(index.builder(), origin_);
  const Var first = start(index);
  const Var end = start(index + 1);
  std::vector<Var> values;
  values.reserve(batch_.size());
  for (const Var& tensor : batch_) values.push_back(apply("slice", {tensor, first, end}));
  return values;
}

Var Split::share(const Var& index, const Operand& unit, DType dtype) const {
  Builder& b = index.builder();
  const OriginScope at_caller(b, origin_);
  const auto real = [&](const Operand& count) { return b.apply("cast", {count}, {{"to", dtype}}); };
  return (real(start(index + 1) - start(index)) / real(unit)).named("share");
}

Sums::Sums(Builder& b, const std::vector<Var>& like, Origin origin) : origin_(origin) {
  for (const Var& var : like) sums_.push_back(b.var({var, origin}).named("sum"));
}

void Sums::add(const Var& turn, const std::vector<Var>& terms) const {
  Builder& b = turn.builder();
  const OriginScope at_caller(b, origin_);
  b.if_else(
      turn == 0, [&] { assign_all(sums_, terms, origin_); },
      [&] {
        for (size_t i = 0; i < sums_.size(); ++i) sums_[i].assign(sums_[i] + terms[i]);
      });
}

void Sums::clear() const {
  for (const Var& sum : sums_) sum.assign({zeros_like(sum, origin_), origin_});
}

}  // namespace sluice::parallel
