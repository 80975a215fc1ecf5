// RNN, GRU and LSTM, as loops over the steps.
#include <algorithm>
#include <array>
#include <cctype>

#include "base/text.h"
#include "onnx/node.h"

namespace sluice::onnx {
namespace {

struct ActivationRow {
  std::string_view name;
  const char* kernel;
  std::optional<double> alpha;
  std::optional<double> beta;
};

constexpr auto kActivationRows = std::to_array<ActivationRow>({
    {"relu", "relu"},
    {"tanh", "tanh"},
    {"sigmoid", "sigmoid"},
    {"softplus", "softplus"},
    {"leakyrelu", "leaky_relu", 0.01},
    {"elu", "elu", 1.0},
    {"hardsigmoid", "hard_sigmoid", 0.2, 0.5},
});

struct Activation {
  Term operator()(const Term& x) const { return call(kernel, {x}, attributes); }

  const char* kernel;
  Attributes attributes;
};

// Each activation that takes an alpha or a beta consumes the next value of that list.
std::vector<Activation> activations_of(const Node& n, std::vector<std::string> usual,
                                       int directions) {
  std::vector<std::string> names = n.texts("activations");
  for (int i = 0; i < directions && !n.has("activations"); ++i)
    names.insert(names.end(), usual.begin(), usual.end());
  if (names.size() < usual.size() * directions) fail("it has too few activations");
  const std::vector<double> alphas = n.reals("activation_alpha"),
                            betas = n.reals("activation_beta");
  size_t next_alpha = 0, next_beta = 0;
  std::vector<Activation> all;
  for (const std::string& name : names) {
    const auto* row = std::ranges::find_if(kActivationRows, [&](const ActivationRow& one) {
      return std::ranges::equal(one.name, name, {}, {},
                                [](unsigned char c) { return std::tolower(c); });
    });
    if (row == kActivationRows.end()) unsupported("the activation {}", quote(name));
    Attributes& attributes = all.emplace_back(Activation{row->kernel}).attributes;
    if (row->alpha)
      attributes["alpha"] = next_alpha < alphas.size() ? alphas[next_alpha++] : *row->alpha;
    if (row->beta) attributes["beta"] = next_beta < betas.size() ? betas[next_beta++] : *row->beta;
  }
  return all;
}

// The layer in one direction.
struct Cell {
  Term gate(size_t activation, const Term& sum) const {
    const double bound = n.real("clip", 0);
    return activations[activation](bound > 0 ? call("clip", {sum, -bound, bound}) : sum);
  }
  Terms parts(const Term& sums, int64_t count) const {
    return call_all("split", {sums}, {{"axis", -1}, {"num_outputs", count}});
  }

  const Node& n;
  std::span<const Activation> activations;
  Term recurrence;
  Term recurrent_bias;  // Only for a GRU with linear_before_reset.
  Term peepholes;
};

// Computes the next states from the step's projected inputs and the previous states.
using Step = Terms (*)(const Cell&, const Term& inputs, const Terms& state);

Terms rnn_step(const Cell& cell, const Term& inputs, const Terms& state) {
  return {cell.gate(0, inputs + call("linear", {state[0], cell.recurrence}))};
}

Terms gru_step(const Cell& cell, const Term& inputs, const Terms& state) {
  const Term& hidden = state[0];
  const Terms in = cell.parts(inputs, 3);
  Term update, candidate;
  if (cell.n.flag("linear_before_reset")) {
    Terms args{hidden, cell.recurrence};
    if (cell.recurrent_bias.is_given()) args.push_back(cell.recurrent_bias);
    const Terms back = cell.parts(call("linear", args), 3);
    update = cell.gate(0, in[0] + back[0]);
    candidate = cell.gate(1, in[2] + cell.gate(0, in[1] + back[1]) * back[2]);
  } else {
    const Term width = size(cell.recurrence, 1);
    const Terms back =
        cell.parts(call("linear", {hidden, slice(cell.recurrence, 0, 0, width * 2)}), 2);
    update = cell.gate(0, in[0] + back[0]);
    const Term reset = cell.gate(0, in[1] + back[1]) * hidden;
    candidate = cell.gate(
        1, in[2] + call("linear", {reset, slice(cell.recurrence, 0, width * 2, width * 3)}));
  }
  return {candidate + update * (hidden - candidate)};
}

// The gates' order is input, output, forget, cell.
Terms lstm_step(const Cell& cell, const Term& inputs, const Terms& state) {
  const Terms sums = cell.parts(inputs + call("linear", {state[0], cell.recurrence}), 4);
  const Terms peepholes = cell.peepholes.is_given() ? cell.parts(cell.peepholes, 3) : Terms();
  const auto gate = [&](size_t index, const Term& memory) {
    return cell.gate(0, peepholes.empty() ? sums[index] : sums[index] + peepholes[index] * memory);
  };
  const Term admits = gate(0, state[1]);
  const Term keeps = cell.n.flag("input_forget") ? 1 - admits : gate(2, state[1]);
  const Term memory = keeps * state[1] + admits * cell.gate(1, sums[3]);
  return {gate(1, memory) * cell.activations[2](memory), memory};
}

struct Layer {
  Step step;
  std::vector<std::string> activations;
  size_t states;
};

// Returns the final states, followed by the hidden state at every step.
Terms sweep(const Node& n, const Layer& layer, Cell cell, const Term& x, int direction,
            bool backwards) {
  Terms args{x, gather(n.in(1), direction)};
  if (n.has(3)) {
    const Terms biases = cell.parts(gather(n.in(3), direction), 2);
    if (n.flag("linear_before_reset")) cell.recurrent_bias = biases[1];
    args.push_back(cell.recurrent_bias.is_given() ? biases[0] : biases[0] + biases[1]);
  }
  const Term projected = call("linear", args), steps = size(x, 0);
  const Terms state_sizes{size(x, 1), size(cell.recurrence, 1)};
  Terms initial;
  for (size_t i = 5; i < 5 + layer.states; ++i) {
    initial.push_back(
        n.has(i) ? reshape(gather(n.in(i), direction, n.flag("layout") ? 1 : 0), state_sizes)
                 : fill(zero_like(x), state_sizes));
  }
  const Term lengths = n.has(4) ? unsqueeze(cast(n.in(4), DType::kInt64), {1}) : Term();
  Terms results =
      loop(n.writer, steps, {}, initial, [&](const Term& turn, const Terms& state, const Term&) {
        const Term at = backwards ? steps - 1 - turn : turn;
        Turn next{layer.step(cell, gather(projected, at), state)};
        if (n.wants(0))
          next.scanned = {lengths.is_given() ? where(at < lengths, next.state[0], 0)
                                             : next.state[0]};
        for (size_t i = 0; lengths.is_given() && i < state.size(); ++i) {
          next.state[i] = where(at < lengths, next.state[i], state[i]);
        }
        return next;
      });
  if (n.wants(0) && backwards) {
    results.back() = call("slice", {results.back(), -1, INT64_MIN}, {{"steps", Integers{-1}}});
  }
  return results;
}

Terms translate_recurrent(const Node& n, const Layer& layer) {
  const std::string way = n.choice("direction", {"forward", "reverse", "bidirectional"});
  const int directions = way == "bidirectional" ? 2 : 1;
  const bool batch_first = n.flag("layout");
  if (n.in(0).rank() != 3) fail("its input must have 3 axes, not {}", n.in(0).rank());
  const Term x = batch_first ? transpose(n.in(0), {1, 0, 2}) : n.in(0);
  const std::vector<Activation> activations = activations_of(n, layer.activations, directions);
  std::vector<Terms> outputs(layer.states + 1);
  for (int direction = 0; direction < directions; ++direction) {
    const Cell cell{
        .n = n,
        .activations = std::span(activations).subspan(direction * layer.activations.size()),
        .recurrence = gather(n.in(2), direction),
        .peepholes = n.has(7) ? gather(n.in(7), direction) : Term()};
    const Terms swept = sweep(n, layer, cell, x, direction, direction == 1 || way == "reverse");
    for (size_t i = 0; i < layer.states; ++i)
      outputs[i + 1].push_back(unsqueeze(swept[i], {batch_first ? 1 : 0}));
    if (n.wants(0)) outputs[0].push_back(unsqueeze(swept.back(), {1}));
  }
  Terms results(1);
  if (n.wants(0))
    results[0] =
        transpose(concat(outputs[0], 1), batch_first ? Integers{2, 0, 1, 3} : Integers{0, 1, 2, 3});
  for (size_t i = 1; i < outputs.size(); ++i)
    results.push_back(concat(outputs[i], batch_first ? 1 : 0));
  return results;
}

Terms translate_lstm(const Node& n) {
  return translate_recurrent(n, {lstm_step, {"Sigmoid", "Tanh", "Tanh"}, 2});
}

// ONNX Runtime's quantized LSTM. Its weights are transposed, and each has a scale and a zero point
// for each direction, or for each of its columns too.
Terms translate_quantized_lstm(const Node& n) {
  Node plain = n;
  for (const size_t input : {1, 2}) {
    const auto spread = [&](const Term& numbers) {
      return unsqueeze(cast(numbers, DType::kFloat32),
                       numbers.rank() == 1 ? Integers{1, 2} : Integers{1});
    };
    const Term centred = cast(n.in(input), DType::kFloat32) - spread(n.in(7 + 2 * input));
    plain.inputs[input] = transpose(centred * spread(n.in(6 + 2 * input)), {0, 2, 1});
  }
  return translate_lstm(plain);
}

}  // namespace

Rules recurrent_rules() {
  return {
      {"RNN", "activation_alpha activation_beta activations clip direction hidden_size layout",
       [](const Node& n) { return translate_recurrent(n, {rnn_step, {"Tanh"}, 1}); }, 7},
      {"GRU",
       "activation_alpha activation_beta activations clip direction hidden_size layout "
       "linear_before_reset",
       [](const Node& n) { return translate_recurrent(n, {gru_step, {"Sigmoid", "Tanh"}, 1}); }, 7},
      {"LSTM",
       "activation_alpha activation_beta activations clip direction hidden_size input_forget "
       "layout",
       translate_lstm, 7},
      {"com.microsoft.DynamicQuantizeLSTM",
       "activation_alpha activation_beta activations clip direction hidden_size input_forget",
       translate_quantized_lstm},
  };
}

}  // namespace sluice::onnx
