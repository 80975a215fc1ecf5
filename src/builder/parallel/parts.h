// What the helpers for concurrent training have in common.
#pragma once

#include <vector>

#include "builder/stages/emit.h"
#include "sluice/parallel.h"

namespace sluice::parallel {

template <class T>
std::vector<T> joined(std::vector<T> first, const std::vector<T>& second) {
  for (const T& item : second) first.push_back(item);
  return first;
}

// Hands out the values of a message from the front.
class Message {
 public:
  explicit Message(std::vector<Var> values) : values_(std::move(values)) {}
  Var next() { return values_.at(taken_++); }
  std::vector<Var> next(size_t count);
  std::vector<Var> rest() { return next(values_.size() - taken_); }

 private:
  std::vector<Var> values_;
  size_t taken_ = 0;
};

Builder& builder_of(const nn::Module& model, Origin origin);
std::vector<Var> buffers_of(const nn::Module& model, Origin origin);
bool same_variable(const Var& a, const Var& b, Origin origin);
// Refuses types that have no rows, and leaves their number open.
std::vector<Type> with_any_rows(const std::vector<Type>& batch, Origin origin);
Type checked_loss(const std::vector<Type>& returned, Origin origin);

void send_copies(const Var& channel, const std::vector<Var>& values, Origin origin);
void assign_all(const std::vector<Var>& targets, const std::vector<Var>& values, Origin origin);

// Whether each gradient may be present. A channel does not carry that, so the sender records it.
std::vector<bool> which_reached(const std::vector<Var>& gradients, Origin origin);
void mark_unreached(const std::vector<Var>& gradients, const std::vector<bool>& reached);

// Returns `rows`, and fails the run if the batch has none.
Var checked_rows(const Var& rows, Origin origin);

// A batch cut into `most_parts` whose sizes differ by at most one row, the larger first.
class Split {
 public:
  Split(std::vector<Var> batch, const Var& most_parts, Origin origin);

  const Var& rows() const { return rows_; }
  // The number of parts that are not empty.
  const Var& parts() const { return parts_; }
  // The part's rows of each tensor.
  std::vector<Var> part(const Var& index) const;
  // The part's number of rows, divided by the integer `unit`.
  Var share(const Var& index, const Operand& unit, DType dtype) const;

 private:
  Var start(const Var& index) const;

  std::vector<Var> batch_;
  Origin origin_;
  Var most_parts_;
  Var rows_;
  Var parts_;
};

// Sums that start anew with the term whose `turn` is 0, so no zeros are made or added.
class Sums {
 public:
  // `like` gives their types.
  Sums(Builder& b, const std::vector<Var>& like, Origin origin);
  void add(const Var& turn, const std::vector<Var>& terms) const;
  // For when there is no term.
  void clear() const;
  const std::vector<Var>& values() const { return sums_; }

 private:
  std::vector<Var> sums_;
  Origin origin_;
};

}  // namespace sluice::parallel
