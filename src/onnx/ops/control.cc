// Branches, loops, sequences and optionals.
#include "onnx/node.h"
#include "onnx/translation.h"

namespace sluice::onnx {
namespace {

Terms translate_if(const Node& n) {
  const Term condition = scalar(n.in(0));
  const auto then = [&] { return n.run(n.graph("then_branch"), {}); };
  const auto otherwise = [&] { return n.run(n.graph("else_branch"), {}); };
  BranchChoices& choices = n.translation.choices();
  if (condition.integer() || !choices.take_else.contains(&n.proto)) {
    return branch(condition, then, otherwise, [&] { choices.note(n.proto); });
  }
  choices.note(n.proto);
  require(!condition, kOtherRankMessage);
  return otherwise();
}

// Some exporters give the iteration number and the condition an axis of size 1.
Term as_declared(const Term& value, const wire::Graph& body, int input) {
  if (input >= body.input_size()) return value;
  const auto& shape = body.input(input).type().tensor_type().shape();
  return shape.dim_size() == 1 ? unsqueeze(value, {0}) : value;
}

Terms translate_loop(const Node& n) {
  const wire::Graph& body = n.graph("body");
  Terms initial = n.inputs.size() > 2 ? Terms(n.inputs.begin() + 2, n.inputs.end()) : Terms();
  for (size_t i = 0; i < initial.size(); ++i) n.in(i + 2);
  const auto first_scanned = 1 + std::ssize(initial);
  if (body.output_size() < first_scanned) fail("its body has too few outputs");
  const auto run_turn = [&](const Term& turn, const Terms& state, const Term& goes_on) {
    const Terms given =
        n.run(body, joined({as_declared(turn, body, 0), as_declared(goes_on, body, 1)}, state));
    return Turn{{given.begin() + 1, given.begin() + first_scanned},
                {given.begin() + first_scanned, given.end()},
                scalar(given[0])};
  };
  const Term count = n.has(0) ? scalar(n.in(0)) : Term();
  Term condition = n.has(1) ? scalar(n.in(1)) : Term();
  const int64_t turns = count.is_given() ? count.integer().value_or(0) : 0;
  if (turns < 1 || turns > Shape::kMaxRank || body.output_size() > first_scanned) {
    return loop(n.writer, count, condition, initial, run_turn);
  }
  // Exporters loop over a tensor's axes, with a state whose rank grows. Such a loop is unrolled.
  int64_t done = 0;
  for (; done < turns && (!condition.is_given() || condition.integer() == 1); ++done) {
    Turn next = run_turn(n.writer.constant(done), initial, n.writer.constant(true));
    initial = std::move(next.state);
    condition = next.goes_on;
  }
  if (done == turns) return initial;
  return loop(n.writer, n.writer.constant(turns - done), condition, initial,
              [&](const Term& turn, const Terms& state, const Term& goes_on) {
                return run_turn(turn + done, state, goes_on);
              });
}

Term reversed_if(bool reverses, const Term& x) {
  return reverses ? call("slice", {x, -1, INT64_MIN}, {{"steps", Integers{-1}}}) : x;
}

Terms translate_scan(const Node& n) {
  const wire::Graph& body = n.graph("body");
  const int64_t scanned = n.integer("num_scan_inputs");
  if (scanned < 1 || scanned > std::ssize(n.inputs)) fail("num_scan_inputs cannot be {}", scanned);
  const int64_t states = std::ssize(n.inputs) - scanned;
  if (body.output_size() < states) fail("its body has too few outputs");
  const auto setting = [&](std::string_view name, int64_t index) {
    const Integers all = n.integers(name);
    return index < std::ssize(all) ? all[index] : 0;
  };
  Terms initial, sequences;
  for (int64_t i = 0; i < states; ++i) initial.push_back(n.in(i));
  for (int64_t i = 0; i < scanned; ++i) {
    const Term& x = n.in(states + i);
    sequences.push_back(reversed_if(setting("scan_input_directions", i) != 0,
                                    move_axis(x, axis_in(x, setting("scan_input_axes", i)), 0)));
  }
  const Term count = scanned == 1 ? size(sequences[0], 0) : call("row_count", sequences);
  Terms results =
      loop(n.writer, count, {}, initial, [&](const Term& turn, Terms arguments, const Term&) {
        for (const Term& sequence : sequences) arguments.push_back(gather(sequence, turn));
        const Terms given = n.run(body, arguments);
        return Turn{{given.begin(), given.begin() + states}, {given.begin() + states, given.end()}};
      });
  for (int64_t i = 0; states + i < std::ssize(results); ++i) {
    Term& stack = results[states + i];
    stack = move_axis(reversed_if(setting("scan_output_directions", i) != 0, stack), 0,
                      axis_in(stack, setting("scan_output_axes", i)));
  }
  return results;
}

Terms with_position(const Node& n, Terms args) {
  if (n.has(args.size())) args.push_back(scalar(n.in(args.size())));
  return args;
}

Term translate_sequence_insert(const Node& n) {
  if (n.in(0).is_new_list()) return call("sequence_construct", {n.in(1)});
  return call("sequence_insert", with_position(n, {n.in(0), n.in(1)}));
}

Term translate_split_to_sequence(const Node& n) {
  return call("split_to_sequence", n.has(1) ? Terms{n.in(0), n.in(1)} : Terms{n.in(0)},
              {{"axis", n.integer("axis", 0)}, {"keepdims", n.flag("keepdims", true)}});
}

}  // namespace

Rules control_rules() {
  return {
      {"If", "then_branch else_branch", translate_if},
      {"Loop", "body", translate_loop},
      {"Scan",
       "body num_scan_inputs scan_input_axes scan_input_directions scan_output_axes "
       "scan_output_directions",
       translate_scan, 9},
      {"ConcatFromSequence", "axis new_axis",
       [](const Node& n) {
         return call("concat_from_sequence", {n.in(0)},
                     {{"axis", n.integer("axis")}, {"new_axis", n.flag("new_axis")}});
       }},
      {"SequenceAt", "",
       [](const Node& n) { return call("sequence_at", with_position(n, {n.in(0)})); }},
      {"SequenceConstruct", "",
       [](const Node& n) { return n.writer.call("sequence_construct", n.inputs); }},
      {"SequenceEmpty", "dtype",
       [](const Node& n) { return n.writer.new_list(n.dtype("dtype", DType::kFloat32)); }},
      {"SequenceErase", "",
       [](const Node& n) { return call("sequence_erase", with_position(n, {n.in(0)})); }},
      {"SequenceInsert", "", translate_sequence_insert},
      {"SequenceLength", "", [](const Node& n) { return call("sequence_length", {n.in(0)}); }},
      {"SplitToSequence", "axis keepdims", translate_split_to_sequence},
      // Whether an optional has a value is known at import time, since graph inputs cannot be
      // optionals.
      {"Optional", "type", [](const Node& n) { return n.in_or(0, {}); }},
      {"OptionalGetElement", "", [](const Node& n) { return n.in(0); }},
      {"OptionalHasElement", "", [](const Node& n) { return n.writer.constant(n.has(0)); }},
  };
}

}  // namespace sluice::onnx
