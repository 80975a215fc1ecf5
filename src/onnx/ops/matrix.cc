// Matrix products.
#include <algorithm>
#include <cctype>
#include <map>

#include "base/text.h"
#include "onnx/node.h"
#include "tensor/dtype.h"

namespace sluice::onnx {
namespace {

Term translate_gemm(const Node& n) {
  const double alpha = n.real("alpha", 1), beta = n.real("beta", 1);
  Terms args{n.in(0), n.in(1)};
  if (n.has(2) && beta != 0) args.push_back(n.in(2));
  const DType dtype = args[0].dtype();
  for (Term& arg : args) arg = is_float(dtype) ? arg : cast(arg, DType::kFloat64);
  return cast(call("gemm", args,
                   {{"alpha", alpha},
                    {"beta", beta},
                    {"transA", n.flag("transA")},
                    {"transB", n.flag("transB")}}),
              dtype);
}

// An operand of Einsum, with a letter for each axis. The axes of an ellipsis get the codes from 1,
// counted from its end.
struct Labelled {
  bool has(char label) const { return labels.find(label) != std::string::npos; }
  int axis_of(char label) const { return static_cast<int>(labels.find(label)); }

  // With these axes, in this order; one that it lacks has the size 1.
  Term arranged(std::string_view wanted) const {
    Integers order, missing;
    for (size_t i = 0; i < wanted.size(); ++i) {
      has(wanted[i]) ? order.push_back(axis_of(wanted[i]))
                     : missing.push_back(static_cast<int64_t>(i));
    }
    return unsqueeze(transpose(term, order), missing);
  }

  Terms sizes_of(std::string_view wanted) const {
    Terms all;
    for (const char label : wanted) all.push_back(size(term, axis_of(label)));
    return all;
  }

  void take_diagonals() {
    for (int axis = 0; axis < std::ssize(labels); ++axis) {
      const int first = axis_of(labels[axis]);
      if (first == axis) continue;
      const int rank = term.rank();
      const Term steps = positions(term.writer(), size(term, axis));
      const Term on_diagonal = along(steps, first, rank) == along(steps, axis, rank);
      term = reduce("reduce_sum", where(on_diagonal, term, 0), {axis}, false);
      labels.erase(axis--, 1);
    }
  }

  void sum_all_but(std::string_view needed) {
    Integers axes;
    for (const char label : labels) {
      if (needed.find(label) == std::string::npos) axes.push_back(axis_of(label));
    }
    std::erase_if(labels, [&](char label) { return needed.find(label) == std::string::npos; });
    term = reduce("reduce_sum", term, axes, false);
  }

  Term term;
  std::string labels;
};

std::string ellipsis_labels(int64_t count) {
  std::string labels;
  for (int64_t code = count; code > 0; --code) labels += static_cast<char>(code);
  return labels;
}

// `hidden` is the number of axes that an ellipsis stands for.
std::string spelled_out(std::string part, int64_t hidden) {
  const size_t dots = part.find("...");
  if (dots != std::string::npos) part.erase(dots, 3);
  if (!std::ranges::all_of(part, [](unsigned char c) { return std::isalpha(c) != 0; })) {
    fail("the equation has {} in the place of letters", quote(part));
  }
  return dots == std::string::npos ? part : part.insert(dots, ellipsis_labels(hidden));
}

Labelled contracted(Labelled a, Labelled b, const std::string& needed) {
  a.sum_all_but(needed + b.labels);
  b.sum_all_but(needed + a.labels);
  std::string batch, rows, depth, columns;
  for (const char label : a.labels) {
    (!b.has(label) ? rows : needed.find(label) == std::string::npos ? depth : batch) += label;
  }
  for (const char label : b.labels) {
    if (!a.has(label)) columns += label;
  }
  const std::string labels = batch + rows + columns;
  if (depth.empty()) return {a.arranged(labels) * b.arranged(labels), labels};
  const auto as_matrices = [&](const Labelled& x, const std::string& first,
                               const std::string& second) {
    Writer& writer = x.term.writer();
    Term arranged = x.arranged(batch + first + second);
    if (first.size() == 1 && second.size() == 1) return arranged;
    return reshape(arranged, joined(x.sizes_of(batch), {product(writer, x.sizes_of(first)),
                                                        product(writer, x.sizes_of(second))}));
  };
  const Term result = call("matmul", {as_matrices(a, rows, depth), as_matrices(b, depth, columns)});
  if (rows.size() == 1 && columns.size() == 1) return {result, labels};
  return {reshape(result, joined(joined(sizes(result, 0, result.rank() - 2), a.sizes_of(rows)),
                                 b.sizes_of(columns))),
          labels};
}

// The operands are contracted from left to right.
Term translate_einsum(const Node& n) {
  std::string equation = n.text("equation");
  std::erase(equation, ' ');
  const size_t arrow = equation.find("->");
  const std::string inputs = equation.substr(0, arrow);
  std::vector<Labelled> operands;
  std::map<char, int> counts;
  for (size_t start = 0; start <= inputs.size();) {
    const size_t end = std::min(inputs.find(',', start), inputs.size());
    const Term& x = n.in(operands.size());
    const std::string part = inputs.substr(start, end - start);
    Labelled& operand =
        operands.emplace_back(Labelled{x, spelled_out(part, x.rank() - std::ssize(part) + 3)});
    if (std::ssize(operand.labels) != x.rank())
      fail("{} does not fit {}", quote(part), to_string(x.shape()));
    for (const char label : operand.labels) ++counts[label];
    operand.take_diagonals();
    start = end + 1;
  }
  if (operands.size() != n.inputs.size()) fail("the equation does not name each input");
  const int64_t hidden =
      std::ranges::count_if(counts, [](const auto& entry) { return entry.first < 'A'; });
  std::string output =
      spelled_out(arrow == std::string::npos ? "..." : equation.substr(arrow + 2), hidden);
  for (const auto& [label, count] : counts) {
    if (arrow == std::string::npos && count == 1 && label >= 'A') output += label;
  }
  for (const char label : output) {
    if (!counts.contains(label) || std::ranges::count(output, label) > 1) {
      fail("the equation's result has a letter twice, or one that no input has");
    }
  }
  Labelled result = operands[0];
  for (size_t i = 1; i < operands.size(); ++i) {
    std::string needed = output;
    for (size_t later = i + 1; later < operands.size(); ++later) needed += operands[later].labels;
    result = contracted(result, operands[i], needed);
  }
  result.sum_all_but(output);
  return result.arranged(output);
}

}  // namespace

Rules matrix_rules() {
  return {
      {"Einsum", "equation", translate_einsum},
      {"Gemm", "alpha beta transA transB", translate_gemm},
      {"MatMul", "", [](const Node& n) { return n.writer.call("matmul", n.inputs); }},
  };
}

}  // namespace sluice::onnx
