#include "sluice/nn/recurrent.h"

#include "base/fail.h"
#include "builder/nn/making.h"
#include "builder/sizes.h"
#include "sluice/lists.h"
#include "sluice/nn/functional.h"
#include "sluice/ops.h"
#include "tensor/dtype.h"

namespace sluice::nn {
namespace {

void check_lengths(const Var& lengths, const Operand& rows, const Operand& steps) {
  expect_sizes(lengths, {rows}, "the lengths");
  if (!is_integer(lengths.type().dtype())) refuse_for(lengths, "the lengths must be integers");
  apply("check_range", {reduce_min(lengths), 0}, {{"what", "the least of the lengths"}});
  apply("check_range", {maximum(reduce_max(lengths), 0), 0, steps},
        {{"what", "the greatest of the lengths"}});
}

}  // namespace

// One layer's pass in one direction, over [steps, rows, width].
class Recurrent::Sweep {
 public:
  Sweep(const Recurrent& layer, int64_t cell, const RecurrentStart& start, const Operand& rows)
      : layer_(layer),
        weights_(layer.cells_[cell]),
        backwards_(layer.options.bidirectional && cell % 2 == 1),
        lengths_(start.lengths.has_value() ? unsqueeze(in_dtype(start.lengths, DType::kInt64), 1)
                                           : Var()),
        hidden_(first_state(start.hidden, cell, rows)),
        cell_(layer.is_lstm_ ? first_state(start.cell, cell, rows) : Var()) {}

  // Returns the state at each step.
  Var over(const Var& x) {
    Builder& b = x.builder();
    // One large product for all the steps. A GRU's second bias goes through its reset gate.
    const bool joins_biases = layer_.is_lstm_ && layer_.options.bias;
    const Var projected =
        linear(without_padding(x), weights_.weight_ih,
               joins_biases ? weights_.bias_ih + weights_.bias_hh : weights_.bias_ih);
    const Operand steps = size_of(x, 0);
    Var outputs = empty_list(b, hidden_.type());
    b.repeat(steps, [&](const Var& turn) {
      const Var at = backwards_ ? steps - turn - 1 : turn;
      const Var is_live = lengths_.has_value() ? at < lengths_ : Var();
      const Var inputs = gather(projected, at);
      const Var next = layer_.is_lstm_ ? lstm_step(inputs, is_live) : gru_step(inputs);
      hidden_ = is_live.has_value() ? where(is_live, next, hidden_) : next;
      outputs = list_append(outputs, is_live.has_value() ? where(is_live, next, 0) : hidden_);
    });
    const Var stacked = backwards_ ? flip(stack_list(outputs), 0) : stack_list(outputs);
    return steps.is_number() ? reshape(stacked, {steps, size_of(x, 1), layer_.hidden}) : stacked;
  }

  const Var& hidden() const { return hidden_; }
  const Var& cell() const { return cell_; }

 private:
  Var first_state(const Var& given, int64_t cell, const Operand& rows) const {
    Builder& b = weights_.weight_hh.builder();
    if (!given.has_value()) return b.var(fill(b, 0.0, {rows, layer_.hidden}));
    return b.var(reshape(gather(given, cell), {rows, layer_.hidden}));
  }

  // Zeroes the padding: NaN or infinity there would reach the weights' gradients even when times 0.
  Var without_padding(const Var& x) const {
    if (!lengths_.has_value()) return x;
    const Var steps = reshape(positions_below(x.builder(), size_of(x, 0)), {size_of(x, 0), 1, 1});
    return where(steps < lengths_, x, 0);
  }

  std::vector<Var> gates(const Var& sums, size_t count) const {
    return split(sums, std::vector<Operand>(count, layer_.hidden), 1);
  }

  Var lstm_step(const Var& inputs, const Var& is_live) {
    const std::vector<Var> gate = gates(inputs + linear(hidden_, weights_.weight_hh), 4);
    const Var kept = sigmoid(gate[1]) * cell_;
    const Var admitted = sigmoid(gate[0]);
    const Var next = kept + admitted * tanh(gate[2]);
    cell_ = is_live.has_value() ? where(is_live, next, cell_) : next;
    const Var shown = sigmoid(gate[3]);
    return shown * tanh(cell_);
  }

  Var gru_step(const Var& inputs) const {
    const std::vector<Var> in = gates(inputs, 3);
    const std::vector<Var> back = gates(linear(hidden_, weights_.weight_hh, weights_.bias_hh), 3);
    const Var reset = sigmoid(in[0] + back[0]);
    const Var kept = sigmoid(in[1] + back[1]);
    const Var candidate = tanh(in[2] + reset * back[2]);
    return candidate + kept * (hidden_ - candidate);
  }

  const Recurrent& layer_;
  const CellWeights& weights_;
  const bool backwards_;
  const Var lengths_;
  Var hidden_;
  Var cell_;
};

Recurrent::Recurrent(bool is_lstm, Builder& builder, int64_t inputs, int64_t hidden,
                     RecurrentOptions options, Origin origin)
    : hidden(hidden), options(options), is_lstm_(is_lstm) {
  check_layer_sizes(builder, {inputs, hidden, options.layers}, origin);
  check_dropout_ratio(builder, options.dropout, origin);
  const int64_t sums = (is_lstm ? 4 : 3) * hidden, directions = options.bidirectional ? 2 : 1;
  for (int64_t cell = 0; cell < options.layers * directions; ++cell) {
    const auto drawn = [&](std::string_view name, const std::vector<Operand>& sizes) {
      return parameter(fmt::format("{}_l{}{}", name, cell / directions,
                                   cell % directions == 1 ? "_reverse" : ""),
                       fan_in_uniform(builder, sizes, hidden, origin), origin);
    };
    cells_.push_back({drawn("weight_ih", {sums, cell < directions ? inputs : directions * hidden}),
                      drawn("weight_hh", {sums, hidden}),
                      options.bias ? drawn("bias_ih", {sums}) : Var(),
                      options.bias ? drawn("bias_hh", {sums}) : Var()});
  }
}

Var Recurrent::forward_ops(const Var& x) const { return run(x, {}, caller_of_forward()).output; }

RecurrentResult Recurrent::run(const Var& x, const RecurrentStart& start, Origin origin) const {
  Builder& b = cells_[0].weight_hh.builder();
  const OriginScope scope(b, origin);
  const LayerScope layer(*this, b);
  expect_rank(x, 3, "the sequences");
  Var sequence = options.batch_first ? transpose(x, {1, 0, 2}) : x;
  const Operand steps = size_of(sequence, 0), rows = size_of(sequence, 1);
  b.apply("check_range", {steps, 1}, {{"what", "the length of the sequences"}});
  const std::vector<Operand> state{std::ssize(cells_), rows, hidden};
  if (start.hidden.has_value()) expect_sizes(start.hidden, state, "the hidden state");
  if (start.cell.has_value()) {
    if (!is_lstm_) refuse_for(x, "a Gru has no cell state");
    expect_sizes(start.cell, state, "the cell state");
  }
  if (start.lengths.has_value()) check_lengths(start.lengths, rows, steps);

  std::vector<Var> hiddens, cells;
  for (int64_t depth = 0; depth < options.layers; ++depth) {
    if (depth > 0 && training() && options.dropout > 0)
      sequence = dropout(sequence, options.dropout);
    std::vector<Var> outputs;
    for (int direction = 0; direction < (options.bidirectional ? 2 : 1); ++direction) {
      Sweep sweep(*this, std::ssize(hiddens), start, rows);
      outputs.push_back(sweep.over(sequence));
      hiddens.push_back(sweep.hidden());
      cells.push_back(sweep.cell());
    }
    sequence = outputs.size() == 1 ? outputs[0] : concat(outputs, 2);
  }
  return {options.batch_first ? transpose(sequence, {1, 0, 2}) : sequence, stack(hiddens),
          is_lstm_ ? stack(cells) : Var()};
}

}  // namespace sluice::nn
