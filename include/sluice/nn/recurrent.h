// Recurrent layers, with PyTorch's names, layouts, initialisation and results. Each emits a loop,
// so the length of its sequences may be known only when the program runs. It must be 1 or more.
#pragma once

#include <cstdint>
#include <vector>

#include "sluice/nn.h"

#pragma GCC visibility push(default)
namespace sluice::nn {

struct RecurrentOptions {
  int64_t layers = 1;
  bool bias = true;
  /// The input and the output are [rows, steps, width] rather than [steps, rows, width].
  bool batch_first = false;
  /// Applied in training to the output of every layer but the last.
  double dropout = 0;
  bool bidirectional = false;
};

/// The initial state. Each field may be left empty.
struct RecurrentStart {
  /// [layers * directions, rows, hidden], or else zeros. Only an Lstm has a cell.
  Var hidden;
  Var cell;
  /// Integers [rows], for padded sequences. As with PyTorch's packed sequences, the steps past a
  /// row's length leave its state alone, and their output is zero.
  Var lengths;
};

struct RecurrentResult {
  /// The last layer's state at every step, with the two directions side by side.
  Var output;
  /// The final states, as RecurrentStart takes them.
  Var hidden;
  Var cell;
};

/// The base of Lstm and Gru. The weights are "weight_ih_l0", "weight_hh_l0", "bias_ih_l0" and
/// "bias_hh_l0", then the same with "_reverse", and so on for each layer.
class Recurrent : public Module {
 public:
  /// run(x).output.
  Var forward(const Var& x) const override { return forward_ops(x); }
  RecurrentResult run(const Var& x, const RecurrentStart& start = {}, Origin origin = {}) const;

  const int64_t hidden;
  const RecurrentOptions options;

 private:
  friend class Lstm;
  friend class Gru;
  class Sweep;

  // Of one layer in one direction.
  struct CellWeights {
    Var weight_ih;
    Var weight_hh;
    Var bias_ih;
    Var bias_hh;
  };

  Recurrent(bool is_lstm, Builder& builder, int64_t inputs, int64_t hidden,
            RecurrentOptions options, Origin origin);
  Var forward_ops(const Var& x) const;

  bool is_lstm_;
  std::vector<CellWeights> cells_;
};

class Lstm : public Recurrent {
 public:
  Lstm(Builder& builder, int64_t inputs, int64_t hidden, RecurrentOptions options = {},
       Origin origin = {})
      : Recurrent(true, builder, inputs, hidden, options, origin) {}
};

class Gru : public Recurrent {
 public:
  Gru(Builder& builder, int64_t inputs, int64_t hidden, RecurrentOptions options = {},
      Origin origin = {})
      : Recurrent(false, builder, inputs, hidden, options, origin) {}
};

}  // namespace sluice::nn
#pragma GCC visibility pop
